//! The header `Idempotency-Key`, as in the IETF's draft-ietf-httpapi-idempotency-key-header.

use axum::http::HeaderMap;
use sfv::{Item, Parser};

use crate::error::ApiError;

/// The key in a request's headers. The draft's value is a structured-field string; a bare value is the same key.
pub(super) fn from_headers(headers: &HeaderMap) -> Result<Option<String>, ApiError> {
    let mut values = headers.get_all("idempotency-key").iter();
    let Some(value) = values.next() else { return Ok(None) };
    if values.next().is_some() {
        return Err(ApiError::SeveralIdempotencyKeys);
    }
    let text = str::from_utf8(value.as_bytes()).map_err(|_| ApiError::InvalidIdempotencyKey)?;
    if !text.starts_with('"') {
        return Ok(Some(text.into()));
    }
    let item: Item = Parser::new(text).parse().map_err(|_| ApiError::InvalidIdempotencyKey)?;
    let key = item.bare_item.as_string().ok_or(ApiError::InvalidIdempotencyKey)?;
    Ok(Some(key.as_str().into()))
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use axum::http::HeaderValue;

    use super::*;

    fn key_in(values: &[&[u8]]) -> Result<Option<String>, ApiError> {
        let mut headers = HeaderMap::new();
        for value in values {
            headers.append("idempotency-key", HeaderValue::from_bytes(value).unwrap());
        }
        from_headers(&headers)
    }

    #[test]
    fn a_quoted_key_is_the_same_as_the_bare_one() {
        for (value, key) in [
            ("page-7", "page-7"),
            (r#""page-7""#, "page-7"),
            (r#""page-7";unknown=1"#, "page-7"),
            (r#""a \"b\" \\""#, r#"a "b" \"#),
            ("7;契約", "7;契約"),
        ] {
            assert_eq!(key_in(&[value.as_bytes()]).unwrap().unwrap(), key);
        }
        assert_eq!(key_in(&[]).unwrap(), None);
    }

    #[test]
    fn a_broken_value_or_a_second_header_is_an_error() {
        for value in [&br#""open"#[..], br#""a", "b""#, br#""\n""#, "\"契約\"".as_bytes(), b"\xff"] {
            assert_matches!(key_in(&[value]), Err(ApiError::InvalidIdempotencyKey));
        }
        assert_matches!(key_in(&[b"a", b"a"]), Err(ApiError::SeveralIdempotencyKeys));
    }
}
