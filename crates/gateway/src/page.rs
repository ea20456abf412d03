//! The web page's files, from inside the binary. They hold no secret, so anyone may fetch them.

use axum::http::{HeaderName, header};
use axum::response::{IntoResponse, Response};

/// Nothing loads from another host, and only `lit-html` may turn text into markup, which it does with its own templates.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types lit-html";

macro_rules! files {
    ($($path:literal)*) => { &[$((concat!("/", $path), include_str!(concat!("../../../page/src/", $path)))),*] };
}

#[rustfmt::skip]
const FILES: &[(&str, &str)] = files! {
    "index.html" "icon.svg" "main.js" "link.js" "app.js" "conversation.js" "outbox.js" "frame.js" "words.js"
    "aim.js" "escape.js" "views/facts.js" "views/picker.js"
    "styles/base.css" "styles/frame.css" "styles/conversation.css"
    "views/shell.js" "views/login.js" "views/sessions.js" "views/start.js" "views/conversation.js" "views/composer.js"
    "views/cards.js" "views/tool.js" "views/changes.js" "views/markdown.js" "views/tasks.js" "views/system.js"
    "vendor/lit-html/lit-html.js" "vendor/lit-html/directive.js" "vendor/lit-html/directive-helpers.js"
    "vendor/lit-html/directives/guard.js" "vendor/lit-html/directives/keyed.js"
    "vendor/lit-html/directives/live.js" "vendor/lit-html/directives/repeat.js"
    "vendor/marked/lib/marked.esm.js"
    "vendor/diff/libesm/diff/array.js" "vendor/diff/libesm/diff/base.js" "vendor/diff/libesm/util/yield.js"
};

pub fn file(path: &str) -> Option<Response> {
    let (path, text) =
        FILES.iter().find(|(name, _)| *name == path || (path, *name) == ("/", "/index.html"))?;
    let kind = match path.rsplit('.').next()? {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let headers: [(HeaderName, &str); 5] = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    Some((headers, *text).into_response())
}
