//! Access control. A request needs a token or, on loopback with no token set, must come from this machine.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use dropgate_config::{Holder, HttpSettings, HttpToken};
use serde_json::json;
use subtle::ConstantTimeEq;

/// A proxy on this machine makes every caller look local. Most say so in one of these.
const PROXY_HEADERS: [&str; 4] = ["forwarded", "via", "x-forwarded-for", "x-real-ip"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Producer,
    Operator,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Denial {
    #[error("another site's page may not use this gate")]
    CrossSite,
    #[error("a request that has come through a proxy needs {setting} to be set")]
    Proxied { setting: &'static str },
    #[error("without {setting}, the Host must be localhost or a loopback address")]
    ForeignHost { setting: &'static str },
    #[error("the gate listens beyond loopback or has a token, so this stays shut until {setting} is set")]
    NoTokenSet { setting: &'static str },
    #[error("the request needs the gate's {setting}: as `Authorization: Bearer`, or as the password of basic auth")]
    WrongToken { setting: &'static str },
}

impl IntoResponse for Denial {
    fn into_response(self) -> Response {
        let needs_token = matches!(self, Self::WrongToken { .. });
        let status = if needs_token { StatusCode::UNAUTHORIZED } else { StatusCode::FORBIDDEN };
        let text = self.to_string();
        // Registry clients show `message`.
        let body = json!({"error": text, "error_code": status.as_u16(), "message": text});
        let mut response = (status, Json(body)).into_response();
        if needs_token {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"Dropgate\""));
        }
        response
    }
}

pub(crate) fn guarded(routes: Router, role: Role, settings: &HttpSettings, is_on_loopback: bool) -> Router {
    routes.layer(middleware::from_fn_with_state(Arc::new(Guard::new(role, settings, is_on_loopback)), admit))
}

/// Gives the request its caller's [`Holder`] as an extension.
async fn admit(State(guard): State<Arc<Guard>>, mut request: Request, next: Next) -> Result<Response, Denial> {
    let holder = guard.check(request.method(), request.headers())?;
    request.extensions_mut().insert(holder);
    Ok(next.run(request).await)
}

/// The access rules for one role's routes.
pub(crate) struct Guard {
    /// The name of the role's own token in the config.
    setting: &'static str,
    tokens: Vec<HttpToken>,
    /// Any token suggests a proxy in front, which makes every caller look local. So one token ends this for all roles.
    trusts_this_machine: bool,
}

impl Guard {
    pub fn new(role: Role, settings: &HttpSettings, is_on_loopback: bool) -> Self {
        let mut tokens = settings.tokens.clone();
        tokens.retain(|token| role == Role::Producer || matches!(token.holder, Holder::Operator { .. }));
        Self {
            setting: if role == Role::Producer { "http.producer_token" } else { "http.operator_token" },
            tokens,
            trusts_this_machine: is_on_loopback && settings.tokens.is_empty(),
        }
    }

    /// Whether a request that passes has shown a token.
    pub fn needs_token(&self) -> bool {
        !self.trusts_this_machine
    }

    pub fn check(&self, method: &Method, headers: &HeaderMap) -> Result<Holder, Denial> {
        let setting = self.setting;
        if is_cross_site(method, headers) {
            return Err(Denial::CrossSite);
        }
        if self.trusts_this_machine {
            if PROXY_HEADERS.iter().any(|name| headers.contains_key(*name)) {
                return Err(Denial::Proxied { setting });
            }
            // A web page can point its own host name at loopback.
            if !header(headers, HOST.as_str()).is_some_and(names_loopback) {
                return Err(Denial::ForeignHost { setting });
            }
            return Ok(Holder::Operator { name: None });
        }
        if self.tokens.is_empty() {
            return Err(Denial::NoTokenSet { setting });
        }
        let given = header(headers, AUTHORIZATION.as_str()).and_then(parse_token);
        let known =
            given.and_then(|given| self.tokens.iter().find(|token| token.secret.as_bytes().ct_eq(&given).into()));
        known.map(|token| token.holder.clone()).ok_or(Denial::WrongToken { setting })
    }
}

/// A value that is not ASCII counts as empty.
fn header<'h>(headers: &'h HeaderMap, name: &str) -> Option<&'h str> {
    headers.get(name).map(|value| value.to_str().unwrap_or(""))
}

/// A browser adds remembered credentials to any page's request. A link is harmless, since no GET changes anything.
fn is_cross_site(method: &Method, headers: &HeaderMap) -> bool {
    match header(headers, "sec-fetch-site") {
        Some("same-origin" | "none") => false,
        Some(_) => method != Method::GET || header(headers, "sec-fetch-dest") != Some("document"),
        None => header(headers, ORIGIN.as_str()).is_some_and(|origin| {
            let host = header(headers, HOST.as_str()).unwrap_or("");
            origin.split_once("://").is_none_or(|(_, site)| !site.eq_ignore_ascii_case(host))
        }),
    }
}

fn parse_token(authorization: &str) -> Option<Vec<u8>> {
    let (scheme, shown) = authorization.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(shown.trim().into()),
        "basic" => {
            let credentials = String::from_utf8(BASE64.decode(shown.trim()).ok()?).ok()?;
            let (_user, password) = credentials.split_once(':')?;
            Some(password.into())
        }
        _ => None,
    }
}

fn names_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use dropgate_config::Config;

    use super::*;

    fn settings(producer_token: Option<&str>, operator_token: Option<&str>) -> HttpSettings {
        let given =
            [(producer_token, Holder::Producer { agent: None }), (operator_token, Holder::Operator { name: None })];
        let tokens =
            given.into_iter().filter_map(|(secret, holder)| Some(HttpToken { secret: secret?.into(), holder }));
        HttpSettings { tokens: tokens.collect(), ..Config::default().http }
    }

    fn headers(pairs: &[(&str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn without_tokens_only_direct_requests_to_a_loopback_name_pass() {
        let guard = Guard::new(Role::Operator, &settings(None, None), true);
        let check = |pairs: &[_]| guard.check(&Method::GET, &headers(pairs));
        for host in ["localhost:9470", "127.0.0.1", "[::1]:9470"] {
            assert_matches!(check(&[("host", host)]), Ok(_));
        }
        assert_matches!(check(&[]), Err(Denial::ForeignHost { .. }));
        assert_matches!(check(&[("host", "localhost.example")]), Err(Denial::ForeignHost { .. }));
        assert_matches!(check(&[("host", "localhost"), ("via", "proxy")]), Err(Denial::Proxied { .. }));
    }

    #[test]
    fn a_role_without_a_token_is_shut_beyond_loopback_or_once_another_has_one() {
        for (settings, is_on_loopback) in [(settings(None, None), false), (settings(Some("p"), None), true)] {
            let guard = Guard::new(Role::Operator, &settings, is_on_loopback);
            let request = headers(&[("host", "localhost"), ("authorization", "Bearer p")]);
            assert_matches!(guard.check(&Method::GET, &request), Err(Denial::NoTokenSet { .. }));
        }
    }

    #[test]
    fn the_operators_token_opens_all_and_the_producers_only_its_part() {
        let passes = |role, authorization: &str| {
            let guard = Guard::new(role, &settings(Some("p"), Some("o")), true);
            guard.check(&Method::POST, &headers(&[("authorization", authorization)])).is_ok()
        };
        assert!(passes(Role::Producer, "Bearer p"));
        assert!(passes(Role::Producer, "bearer o"));
        assert!(passes(Role::Operator, &format!("Basic {}", BASE64.encode("anyone:o"))));
        assert!(!passes(Role::Operator, "Bearer p"));
        assert!(!passes(Role::Operator, "o"));
    }

    #[test]
    fn another_site_may_only_link_to_a_page() {
        let link = headers(&[("sec-fetch-site", "cross-site"), ("sec-fetch-dest", "document")]);
        assert!(!is_cross_site(&Method::GET, &link));
        assert!(is_cross_site(&Method::POST, &link));
        assert!(is_cross_site(
            &Method::GET,
            &headers(&[("sec-fetch-site", "same-site"), ("sec-fetch-dest", "script")])
        ));
        for (origin, expected) in [("http://gate:1", false), ("http://gate:2", true), ("null", true)] {
            assert_eq!(is_cross_site(&Method::POST, &headers(&[("host", "gate:1"), ("origin", origin)])), expected);
        }
    }
}
