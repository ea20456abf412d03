//! The web page's files, from inside the binary. They hold no secret, so anyone may fetch them.

use axum::http::{HeaderName, header};
use axum::response::{IntoResponse, Response};
use include_dir::{Dir, include_dir};
use mime_guess::mime;

/// Nothing loads from another host, and only `lit-html` may turn text into markup, which it does with its own templates.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types lit-html";

static FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../page/src");

pub fn file(path: &str) -> Option<Response> {
    let path = if path == "/" { "index.html" } else { path.strip_prefix('/')? };
    let file = FILES.get_file(path)?;
    let kind = match mime_guess::from_path(path).first_or_octet_stream() {
        kind if kind.type_() == mime::TEXT => format!("{kind}; charset=utf-8"),
        kind => kind.to_string(),
    };
    let headers: [(HeaderName, &str); 5] = [
        (header::CONTENT_TYPE, &kind),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    Some((headers, file.contents()).into_response())
}
