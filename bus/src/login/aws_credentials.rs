//! AWS credentials, from the places where AWS's own tools look for them.

use std::process::Command;

use bytes::Bytes;
use futures_executor::block_on;
use reqsign_aws_core::{Credential, DefaultCredentialProvider};
use reqsign_core::{CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, OsEnv, ProvideCredential};
use reqsign_crypto_rustcrypto::RustCryptoProvider;
use ureq::http::{Request, Response};

use super::token::LoginError;

pub(super) fn find() -> Result<Credential, LoginError> {
    let context = Context::new()
        .with_env(OsEnv)
        .with_file_read(Blocking)
        .with_http_send(Blocking)
        .with_command_execute(Blocking)
        .with_crypto(RustCryptoProvider::new());
    let found = block_on(DefaultCredentialProvider::new().provide_credential(&context));
    let none = "there are none in the environment, a profile, a web identity, a container's role or an instance's";
    found
        .map_err(|error| error.to_string())
        .and_then(|found| found.ok_or(none.into()))
        .map_err(|cause| LoginError::Aws { cause })
}

/// The I/O of the credential providers, on the calling thread.
#[derive(Debug)]
struct Blocking;

fn failure(error: impl ToString) -> Error {
    Error::unexpected(error.to_string())
}

impl FileRead for Blocking {
    async fn file_read(&self, path: &str) -> reqsign_core::Result<Vec<u8>> {
        std::fs::read(path).map_err(|error| failure(&error).with_source(error))
    }
}

impl HttpSend for Blocking {
    async fn http_send(&self, request: Request<Bytes>) -> reqsign_core::Result<Response<Bytes>> {
        let agent = crate::http::agent(&request.uri().to_string(), dropgate_config::system_tls());
        let (head, mut body) = agent.run(request.map(Vec::from)).map_err(failure)?.into_parts();
        Ok(Response::from_parts(head, body.read_to_vec().map_err(failure)?.into()))
    }
}

impl CommandExecute for Blocking {
    async fn command_execute<'a>(
        &'a self,
        program: &'a str,
        arguments: &'a [&'a str],
    ) -> reqsign_core::Result<CommandOutput> {
        let ran = Command::new(program).args(arguments).output().map_err(failure)?;
        Ok(CommandOutput { status: ran.status.code().unwrap_or(-1), stdout: ran.stdout, stderr: ran.stderr })
    }
}
