//! Logins with tokens that expire: OAuth's client credentials, and the IAM of Amazon MSK.

mod aws_credentials;
mod msk;
mod oidc;
mod properties;
mod token;

pub(crate) use oidc::request_token;
pub(crate) use properties::Login;
pub(crate) use token::{LoginError, Token};
