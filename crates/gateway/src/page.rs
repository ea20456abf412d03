//! The web page's files, from inside the binary. They hold no secret, so anyone may fetch them.

use std::io::Read;

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use flate2::read::GzDecoder;
use mime_guess::mime;

/// Nothing loads from another host. Only `lit-html` may turn text into markup, which it does with its own
/// templates, and only `workers.js` may name a script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; manifest-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types lit-html workers";

struct File {
    path: &'static str,
    etag: &'static str,
    gzip: &'static [u8],
}

static FILES: &[File] = include!(concat!(env!("OUT_DIR"), "/files.rs"));

pub fn file(path: &str, asked: &HeaderMap) -> Option<Response> {
    let path = if path == "/" { "index.html" } else { path.strip_prefix('/')? };
    let file = FILES.iter().find(|it| it.path == path)?;
    let kind = match mime_guess::from_path(path).first_or_octet_stream() {
        kind if kind.type_() == mime::TEXT => format!("{kind}; charset=utf-8"),
        kind => kind.to_string(),
    };
    let headers = [
        (header::CONTENT_TYPE, kind.as_str()),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::REFERRER_POLICY, "same-origin"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-cache"),
        (header::ETAG, file.etag),
        (header::VARY, "accept-encoding"),
    ];
    let names = |name, value| {
        asked.get(name).and_then(|it| it.to_str().ok()).is_some_and(|it| it.contains(value))
    };
    Some(if names(header::IF_NONE_MATCH, file.etag) {
        (StatusCode::NOT_MODIFIED, headers).into_response()
    } else if names(header::ACCEPT_ENCODING, "gzip") {
        (headers, [(header::CONTENT_ENCODING, "gzip")], file.gzip).into_response()
    } else {
        let mut content = Vec::new();
        GzDecoder::new(file.gzip).read_to_end(&mut content).ok()?;
        (headers, content).into_response()
    })
}
