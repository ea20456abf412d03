//! Telegram's HTML.

use drover_domain::chat::{Dialect, Style};

pub const DIALECT: Dialect = Dialect { word, code: escape, marks };

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// `@name` notifies that user anywhere but in code or in a URL, and no option turns that off.
fn word(word: &str, _: bool) -> String {
    let is_url = word.starts_with("https://") || word.starts_with("http://");
    let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mentions = word.match_indices('@').filter_map(|(at, _)| word.split_at_checked(at)).any(
        |(before, after)| {
            let is_inner = before.ends_with(is_name) || (is_url && before.ends_with('/'));
            !is_inner && after.chars().nth(1).is_some_and(is_name)
        },
    );
    if mentions { format!("<code>{}</code>", escape(word)) } else { escape(word) }
}

fn marks(style: &Style) -> (String, String) {
    let (open, close) = match style {
        Style::Bold => ("<b>".to_owned(), "</b>"),
        Style::Italic => ("<i>".to_owned(), "</i>"),
        Style::Strike => ("<s>".to_owned(), "</s>"),
        Style::Code => ("<code>".to_owned(), "</code>"),
        Style::Block(language) if language.is_empty() => ("<pre>".to_owned(), "</pre>"),
        Style::Block(language) => {
            (format!("<pre><code class=\"language-{language}\">"), "</code></pre>")
        }
        // Telegram drops such a link, and says nothing.
        Style::Link(url) if !has_dotted_host(url) => {
            // As plain text, an `@` in it could mention someone.
            let (open, close) = if url.contains('@') { ("<code>", "</code>") } else { ("", "") };
            return (String::new(), format!(" ({open}{}{close})", escape(url)));
        }
        Style::Link(url) => (format!("<a href=\"{}\">", escape(url)), "</a>"),
    };
    (open, close.to_owned())
}

fn has_dotted_host(url: &str) -> bool {
    drover_web::Url::parse(url).is_ok_and(|it| it.host_str().is_some_and(|host| host.contains('.')))
}
