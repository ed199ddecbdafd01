//! The token of MSK's IAM login, which is a URL signed with AWS Signature Version 4.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use chrono::{DateTime, Utc};
use hmac::{Hmac, KeyInit, Mac};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqsign_aws_core::Credential;
use sha2::{Digest, Sha256};

use super::token::Token;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const LIFE_SECONDS: i64 = 900;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The region in a broker's name, such as `b-1.shop.abc123.c2.kafka.eu-west-1.amazonaws.com:9098`.
pub(super) fn region_of(brokers: &str) -> Option<&str> {
    brokers.split_once(".amazonaws.com")?.0.rsplit('.').next()
}

pub(super) fn token(credential: &Credential, region: &str, now: DateTime<Utc>) -> Token {
    let issued_at = now.timestamp_millis();
    let mut expires_at = issued_at + 1000 * LIFE_SECONDS;
    if let Some(expiry) = credential.expires_in {
        expires_at = expires_at.min(1000 * expiry.as_second());
    }
    Token::new(URL_SAFE_NO_PAD.encode(signed_url(credential, region, now)), issued_at, expires_at)
}

fn signed_url(credential: &Credential, region: &str, now: DateTime<Utc>) -> String {
    let host = format!("kafka.{region}.amazonaws.com");
    let time = now.format("%Y%m%dT%H%M%SZ").to_string();
    let scope = format!("{}/{region}/kafka-cluster/aws4_request", &time[..8]);
    // The signature needs them in the order of their names.
    let parameters = [
        ("Action", Some("kafka-cluster:Connect".into())),
        ("X-Amz-Algorithm", Some(ALGORITHM.into())),
        ("X-Amz-Credential", Some(format!("{}/{scope}", credential.access_key_id))),
        ("X-Amz-Date", Some(time.clone())),
        ("X-Amz-Expires", Some(LIFE_SECONDS.to_string())),
        ("X-Amz-Security-Token", credential.session_token.clone()),
        ("X-Amz-SignedHeaders", Some("host".into())),
    ];
    let pairs = parameters
        .iter()
        .filter_map(|(name, value)| Some(format!("{name}={}", utf8_percent_encode(value.as_ref()?, RESERVED))));
    let query = Vec::from_iter(pairs).join("&");
    let request = format!("GET\n/\n{query}\nhost:{host}\n\nhost\n{}", hex::encode(Sha256::digest("")));
    let to_sign = format!("{ALGORITHM}\n{time}\n{scope}\n{}", hex::encode(Sha256::digest(request)));
    let secret = format!("AWS4{}", credential.secret_access_key).into_bytes();
    let key = scope.split('/').fold(secret, |key, part| sign(&key, part));
    let signature = hex::encode(sign(&key, &to_sign));
    format!("https://{host}/?{query}&X-Amz-Signature={signature}&User-Agent=dropgate%2F{}", env!("CARGO_PKG_VERSION"))
}

fn sign(key: &[u8], text: &str) -> Vec<u8> {
    let signer = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    signer.chain_update(text).finalize().into_bytes().to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_region_is_in_a_brokers_name() {
        assert_eq!(region_of("b-1.shop.a1.c2.kafka.eu-west-1.amazonaws.com:9098,b-2"), Some("eu-west-1"));
        assert_eq!(region_of("boot-x.c1.kafka-serverless.us-east-2.amazonaws.com:9098"), Some("us-east-2"));
        assert_eq!(region_of("kafka.internal:9098"), None);
    }

    #[test]
    fn a_token_ends_with_its_credentials() {
        let now = DateTime::from_timestamp(1000, 0).unwrap();
        let expiry =
            |expires_in| token(&Credential { expires_in, ..Credential::default() }, "eu-west-1", now).expires_at;
        assert_eq!(expiry(None), 1_900_000);
        assert_eq!(expiry(reqsign_core::time::Timestamp::from_second(1100).ok()), 1_100_000);
    }
}
