//! OAuth 2's grant for client credentials.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use dropgate_config::OAuthClient;
use serde_json::Value;

use super::token::{LoginError, Token};
use crate::clock::now_millis;

/// The life of a token whose issuer does not state one.
const ASSUMED_SECONDS: i64 = 300;
const MAX_SECONDS: i64 = 365 * 24 * 3600;

pub(crate) fn request_token(client: &OAuthClient) -> Result<Token, LoginError> {
    let fail = |cause: String| LoginError::Issuer { url: client.token_url.clone(), cause };
    let credentials = STANDARD.encode(format!("{}:{}", client.id, client.secret));
    let mut form = vec![("grant_type", "client_credentials")];
    if let Some(scope) = &client.scope {
        form.push(("scope", scope));
    }
    let asked_at = now_millis();
    let mut response = crate::http::agent(&client.token_url, client.tls().map_err(fail)?)
        .post(&client.token_url)
        .header("authorization", format!("Basic {credentials}"))
        .header("accept", "application/json")
        .send_form(form)
        .map_err(|error| fail(format!("it does not answer: {error}")))?;
    let body = response.body_mut().read_to_vec().map_err(|error| fail(format!("its answer broke off: {error}")))?;
    read_answer(response.status().as_u16(), &body, asked_at).map_err(|cause| fail(cause.replace(&client.secret, "…")))
}

fn read_answer(status: u16, body: &[u8], now: i64) -> Result<Token, String> {
    let answer: Value = serde_json::from_slice(body).unwrap_or_default();
    if status != 200 {
        let words = ["error", "error_description"].into_iter().filter_map(|key| answer[key].as_str());
        return Err(words.fold(format!("it answers {status}"), |text, words| format!("{text}: {words:.300}")));
    }
    let value = answer["access_token"].as_str().ok_or("its answer has no access_token")?;
    // Some issuers write the number as a string.
    let stated = answer["expires_in"].as_i64().or_else(|| answer["expires_in"].as_str()?.parse().ok());
    let seconds = stated.or_else(|| Some(expiry_claim(value)?.saturating_sub(now / 1000))).unwrap_or(ASSUMED_SECONDS);
    if seconds <= 0 {
        return Err("its token has expired already; check this machine's clock".into());
    }
    Ok(Token::new(value.into(), now, now + 1000 * seconds.min(MAX_SECONDS)))
}

/// The `exp` of a token that is a JWT, in Unix seconds.
fn expiry_claim(token: &str) -> Option<i64> {
    let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_i64()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn times(status: u16, answer: Value) -> Result<[i64; 2], String> {
        read_answer(status, answer.to_string().as_bytes(), 1_000_000).map(|token| [token.renew_at, token.expires_at])
    }

    #[test]
    fn a_tokens_life_is_the_stated_one_or_else_its_claim() {
        let jwt = format!("h.{}.s", URL_SAFE_NO_PAD.encode(r#"{"exp":1020}"#));
        assert_eq!(times(200, json!({"access_token": jwt, "expires_in": 60})), Ok([1_030_000, 1_060_000]));
        assert_eq!(times(200, json!({"access_token": jwt, "expires_in": "60"})), Ok([1_030_000, 1_060_000]));
        assert_eq!(times(200, json!({"access_token": jwt})), Ok([1_010_000, 1_020_000]));
        assert_eq!(times(200, json!({"access_token": "opaque"})), Ok([1_150_000, 1_300_000]));
    }

    #[test]
    fn a_refusal_has_the_issuers_words() {
        let refusal = json!({"error": "invalid_client", "error_description": "No such client"});
        assert_eq!(times(401, refusal), Err("it answers 401: invalid_client: No such client".into()));
        assert_eq!(times(200, json!("<html>")), Err("its answer has no access_token".into()));
        assert!(times(200, json!({"access_token": "t", "expires_in": 0})).unwrap_err().contains("expired"));
    }
}
