//! The hunks of a patch, applied to one text.

use drover_domain::text::excerpt;

/// Lines that the patch only quotes keep their own bytes.
pub fn apply_hunks(text: &str, patch: &[&str]) -> Result<String, String> {
    let (mark, text) = text.strip_prefix('\u{feff}').map_or(("", text), |rest| ("\u{feff}", rest));
    let ending = if text.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r')) {
        "\r\n"
    } else {
        "\n"
    };
    let is_open = !text.is_empty() && !text.ends_with('\n');
    let closed = format!("{text}{}", if is_open { ending } else { "" });
    let lines: Vec<_> = closed.split_inclusive('\n').collect();
    let mut result = mark.to_owned();
    let mut done = 0;
    let mut from = 0;
    for hunk in patch.chunk_by(|_, next| !next.starts_with("@@")) {
        let anchor = hunk.first().and_then(|line| line.strip_prefix("@@"));
        let body = hunk.get(usize::from(anchor.is_some())..).unwrap_or_default();
        let anchor = anchor.map(str::trim).filter(|it| !it.is_empty() && !it.ends_with("@@"));
        let (body, at_end) =
            body.strip_suffix(&["*** End of File"]).map_or((body, false), |body| (body, true));
        let body: Vec<_> =
            body.iter().map(|line| line.split_at_checked(1).unwrap_or((" ", line))).collect();
        if let Some((sign, line)) = body.iter().find(|(sign, _)| ![" ", "-", "+"].contains(sign)) {
            return Err(format!(
                "the line {:?} begins with no space, - or +.",
                excerpt(&format!("{sign}{line}"), 80)
            ));
        }
        let missing = |line: &str| {
            format!(
                "there is no {:?}, or not in this order. Read the file again.",
                excerpt(line, 80)
            )
        };
        if let Some(anchor) = anchor {
            from = find(&lines, &[anchor], from, false).ok_or_else(|| missing(anchor))?;
        }
        let old: Vec<_> =
            body.iter().filter(|(sign, _)| *sign != "+").map(|(_, line)| *line).collect();
        let start = match old.first() {
            _ if body.is_empty() => continue,
            None => anchor.map_or(lines.len(), |_| from + 1),
            Some(first) => find(&lines, &old, from, at_end).ok_or_else(|| missing(first))?,
        };
        result.extend(lines.get(done..start).unwrap_or_default().iter().copied());
        done = start;
        for (sign, line) in body {
            match sign {
                "+" => result.extend([line, ending]),
                " " => result.extend(lines.get(done).copied()),
                _ => {}
            }
            done += usize::from(sign != "+");
        }
        from = done;
    }
    result.extend(lines.get(done..).unwrap_or_default().iter().copied());
    Ok(result.strip_suffix(ending).filter(|_| is_open).unwrap_or(&result).to_owned())
}

/// An exact match comes before one that differs in its spaces.
fn find(lines: &[&str], wanted: &[&str], from: usize, at_end: bool) -> Option<usize> {
    let first = if at_end { lines.len().checked_sub(wanted.len())?.max(from) } else { from };
    let trims: [fn(&str) -> &str; 3] =
        [|line| line.trim_end_matches(['\r', '\n']), str::trim_end, str::trim];
    trims.into_iter().find_map(|trim| {
        let mut windows = lines.get(first..)?.windows(wanted.len());
        Some(
            first
                + windows.position(|window| {
                    window.iter().zip(wanted).all(|(own, other)| trim(own) == trim(other))
                })?,
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hunks_apply_in_order_and_the_rest_keeps_its_bytes() {
        for (text, patch, expected) in [
            ("a\nb\nc\n", "@@\n a\n-b\n+B", "a\nB\nc\n"),
            ("\u{feff}a\r\nb  \r\nc", "-a\n+A\n b\n+x", "\u{feff}A\r\nb  \r\nx\r\nc"),
            ("f\nx\ng\nx\n", "@@ g\n-x\n+y", "f\nx\ng\ny\n"),
            ("x\ny\nx\n", "@@\n-x\n+z\n*** End of File", "x\ny\nz\n"),
            ("x\n\nx\n", "@@\n-x\n+1\n\n@@\n-x\n+2", "1\n\n2\n"),
            ("a\nb\n", "@@ a\n+日本\n@@\n+end", "a\n日本\nb\nend\n"),
        ] {
            assert_eq!(
                apply_hunks(text, &patch.lines().collect::<Vec<_>>()).as_deref(),
                Ok(expected),
                "{patch}"
            );
        }
        for patch in ["-z", "@@\n-b\n@@\n-a", "日本", "?a"] {
            assert!(apply_hunks("a\nb\n", &patch.lines().collect::<Vec<_>>()).is_err(), "{patch}");
        }
    }
}
