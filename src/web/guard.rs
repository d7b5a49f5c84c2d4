//! What every request must pass, and what every response carries.
//!
//! Agents share the loopback. So a request without a secret gets only what is in the binary anyway, and the secret
//! comes in a header that a script sets. A cookie would go to every port of the host.

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::accept::Format;
use super::{Access, App, html};
use crate::model::error::{Result, bail};
use crate::model::text::quoted;

const LOOPBACK: [&str; 3] = ["127.0.0.1", "[::1]", "localhost"];
const HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; \
         worker-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    // No page of another origin keeps a hold on this window, or gets its name, which has half of the secret.
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    // The browser's cache is a folder that agents may be able to read.
    ("cache-control", "no-store"),
    ("vary", "accept, authorization"),
];

/// The secret of a request that has been let in.
#[derive(Clone)]
pub struct Secret(pub String);

pub async fn origin(State(app): State<App>, request: Request, next: Next) -> Response {
    let mut response = match check_names(request.headers(), &*app.access) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    let headers = HEADERS.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value)));
    response.headers_mut().extend(headers);
    response
}

/// Refuses a name that anybody's DNS may lead to loopback, and a request that another site's page has caused.
fn check_names(headers: &HeaderMap, access: &dyn Access) -> Result<()> {
    let text = |name| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).to_ascii_lowercase());
    let name_in = |authority: &str| authority.parse::<Authority>().map(|own| own.host().to_owned()).unwrap_or_default();
    let host = text(header::HOST).unwrap_or_default();
    let name = name_in(&host);
    if !LOOPBACK.contains(&name.as_str()) && !access.is_proxy(&name) {
        bail!(
            AccessDenied,
            "{} is not a name of yog's web view; if it is your proxy's, add it to `web.hosts` in config.yaml",
            quoted(&name)
        );
    }
    let Some(origin) = text(header::ORIGIN) else { return Ok(()) };
    let authority = origin.split_once("://").map_or("", |(_, authority)| authority);
    // Some proxies put the address that they forward to in the place of their own.
    let is_proxys = || !LOOPBACK.contains(&name_in(authority).as_str()) && access.is_proxy(&name_in(authority));
    if authority != host && !is_proxys() {
        bail!(
            AccessDenied,
            "a page of {} may not use yog's web view; if that is your proxy, add it to `web.hosts` in config.yaml",
            quoted(&origin)
        );
    }
    Ok(())
}

pub async fn secret(State(app): State<App>, mut request: Request, next: Next) -> Result<Response> {
    let headers = request.headers();
    let Some(authorization) = headers.get(header::AUTHORIZATION) else {
        let wants_page = request.method() == Method::GET && Format::accepted(headers) == Some(Format::Html);
        return Ok(if wants_page { html::empty_page() } else { unknown() });
    };
    let (_scheme, secret) = authorization.to_str().unwrap_or_default().split_once(' ').unwrap_or_default();
    let secret = Secret(secret.trim().to_owned());
    if !app.admits(&secret).await? {
        return Ok(unknown());
    }
    request.extensions_mut().insert(secret);
    Ok(next.run(request).await)
}

fn unknown() -> Response {
    let advice = "this needs a browser's secret; run `yog web`, and sign in with its code\n";
    (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], advice).into_response()
}
