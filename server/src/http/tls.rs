//! The server's certificate. Its files are followed, so a renewal needs no restart.

use std::io;
use std::path::Path;
use std::pin::Pin;

use dropgate_config::TlsFiles;
use openssl::pkey::PKey;
use openssl::ssl::{Ssl, SslAcceptor, SslMethod};
use openssl::x509::X509;
use tokio::net::TcpStream;
use tokio_openssl::SslStream;

#[derive(PartialEq, Eq)]
struct Pems {
    certificates: Vec<u8>,
    key: Vec<u8>,
}

pub(crate) struct Certificate {
    files: TlsFiles,
    /// The files' contents when they were last looked at, whether or not they could be used.
    last_read: Option<Pems>,
    pub(super) acceptor: SslAcceptor,
}

impl Certificate {
    pub fn load(files: &TlsFiles) -> io::Result<Self> {
        let pems = read(files).map_err(io::Error::other)?;
        Ok(Self { acceptor: acceptor(&pems).map_err(io::Error::other)?, files: files.clone(), last_read: Some(pems) })
    }

    /// Takes up files that have changed. If they do not fit together yet, the certificate in use stays.
    pub(super) fn follow_files(&mut self) {
        let pems = read(&self.files);
        if pems.as_ref().ok() == self.last_read.as_ref() {
            return;
        }
        match pems.as_ref().map_err(String::clone).and_then(acceptor) {
            Ok(acceptor) => {
                self.acceptor = acceptor;
                tracing::info!("reloaded the certificate");
            }
            Err(cause) => tracing::warn!(cause, "refused the certificate on disk; the old one stays"),
        }
        self.last_read = pems.ok();
    }
}

fn read(files: &TlsFiles) -> Result<Pems, String> {
    let read = |setting: &str, path: &Path| {
        std::fs::read(path).map_err(|error| format!("`{setting}` names {}: {error}", path.display()))
    };
    Ok(Pems { certificates: read("http.cert_file", &files.certificates)?, key: read("http.key_file", &files.key)? })
}

fn acceptor(pems: &Pems) -> Result<SslAcceptor, String> {
    let chain = X509::stack_from_pem(&pems.certificates).unwrap_or_default();
    let (own, issuers) = chain.split_first().ok_or("`http.cert_file` holds no certificate in PEM")?;
    // Without a passphrase, OpenSSL would ask the terminal for one.
    let key = PKey::private_key_from_pem_passphrase(&pems.key, b"")
        .map_err(|_| "`http.key_file` holds no unencrypted key in PEM")?;
    if !own.public_key().is_ok_and(|public| public.public_eq(&key)) {
        return Err("`http.key_file` is not the key of the first certificate in `http.cert_file`".into());
    }
    let build = || {
        let mut builder = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server())?;
        builder.set_certificate(own)?;
        issuers.iter().try_for_each(|issuer| builder.add_extra_chain_cert(issuer.clone()))?;
        builder.set_private_key(&key).map(|()| builder.build())
    };
    build().map_err(|error| format!("`http.cert_file` cannot be used: {error}"))
}

/// `None` if the caller has hung up, or does not speak TLS.
pub(super) async fn handshake(acceptor: &SslAcceptor, stream: TcpStream) -> Option<SslStream<TcpStream>> {
    let mut stream = SslStream::new(Ssl::new(acceptor.context()).ok()?, stream).ok()?;
    Pin::new(&mut stream).accept().await.ok()?;
    Some(stream)
}
