//! `${NAME}` in strings. `$${NAME}` stands for the text `${NAME}`.

/// An empty variable counts as unset.
pub fn lookup(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// A name that has no value stays as written.
pub fn expand(text: &str, mut lookup: impl FnMut(&str) -> Option<String>) -> String {
    let mut pieces = text.split("${");
    let mut out = pieces.next().unwrap_or_default().to_owned();
    let mut after_dollar = out.ends_with('$');
    for piece in pieces {
        let reference = piece.split_once('}').filter(|(name, _)| is_name(name));
        let value = reference.filter(|_| !after_dollar).and_then(|(name, _)| lookup(name));
        match (reference, value) {
            (Some((_, rest)), Some(value)) => out.extend([value.as_str(), rest]),
            (Some(_), None) if after_dollar => out.extend(["{", piece]),
            _ => out.extend(["${", piece]),
        }
        after_dollar = piece.ends_with('$');
    }
    out
}

/// What [`expand`] turns into `text`.
pub fn escape(text: &str) -> String {
    let is_reference = |piece: &str| piece.split_once('}').is_some_and(|(name, _)| is_name(name));
    let mut pieces = text.split("${");
    let head = pieces.next().unwrap_or_default();
    let rest = pieces.flat_map(|piece| [if is_reference(piece) { "$${" } else { "${" }, piece]);
    [head].into_iter().chain(rest).collect()
}

pub fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_expand_once_and_the_rest_stays() {
        for (text, expected) in [
            ("a${A}b${A}", "a${B}$b${B}$"),
            ("${A}${A}", "${B}$${B}$"),
            ("$${A}", "${A}"),
            ("${UNSET} ${lower} ${1A} ${} ${A", "${UNSET} ${lower} ${1A} ${} ${A"),
            ("$A costs $5", "$A costs $5"),
        ] {
            let lookup = |name: &str| (name == "A").then(|| "${B}$".to_owned());
            assert_eq!(expand(text, lookup), expected);
            assert_eq!(expand(&escape(expected), lookup), expected);
        }
    }
}
