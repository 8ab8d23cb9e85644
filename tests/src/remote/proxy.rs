//! A company's proxy, behind which every host is a test's own server and has a certificate from a
//! private CA.

use std::io;
use std::sync::{Arc, Mutex};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::TcpStream;
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::CryptoProvider;
use url::Url;

use super::web::{RUNTIME, bind};

/// It takes `https://company.test:PORT` and `http://ANYTHING:PORT` to plain HTTP on that loopback
/// port. So nothing is resolved, and only a request that uses the proxy can reach such a host.
pub struct Proxy {
    pub url: String,
    /// The CA's certificate, in PEM.
    pub authority: String,
    ports: Arc<Mutex<Vec<u16>>>,
    task: JoinHandle<()>,
}

impl Proxy {
    pub const HOST: &str = "company.test";

    pub fn start() -> Self {
        let (listener, port) = bind();
        let (authority, tls) = certificates().expect("certificates");
        let ports = Arc::<Mutex<Vec<u16>>>::default();
        let noted = ports.clone();
        let task = RUNTIME.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, tls.clone(), noted.clone()));
            }
        });
        Self { url: format!("http://127.0.0.1:{port}"), authority, ports, task }
    }

    /// The HTTPS address, behind this proxy, of a loopback server's URL.
    pub fn secure(url: &str) -> String {
        url.replace("://127.0.0.1", &format!("s://{}", Self::HOST))
    }

    /// The port that each connection asked for.
    pub fn ports(&self) -> Vec<u16> {
        self.ports.lock().unwrap().clone()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn certificates() -> Result<(String, TlsAcceptor), Box<dyn std::error::Error>> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "A test's own CA");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let key = KeyPair::generate()?;
    let certificate = CertificateParams::new([Proxy::HOST.into()])?.signed_by(&key, &authority)?;
    let provider = CryptoProvider::get_default().ok_or("no TLS provider")?.clone();
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate.into()], key.into())?;
    Ok((authority.pem(), Arc::new(config).into()))
}

async fn relay(client: TcpStream, tls: TlsAcceptor, ports: Arc<Mutex<Vec<u16>>>) -> io::Result<()> {
    let mut client = BufReader::new(client);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
    let target = head.split(' ').nth(1).unwrap_or_default();
    let port = Url::parse(&format!("http://{}", target.trim_start_matches("http://")));
    let port = port.ok().and_then(|url| url.port()).ok_or(io::ErrorKind::InvalidInput)?;
    ports.lock().unwrap().push(port);
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    if head.starts_with("CONNECT ") {
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        copy_bidirectional(&mut tls.accept(client).await?, &mut server).await?;
    } else {
        // A client may reuse its connection to a proxy for another host.
        let head = head.replacen("\r\n", "\r\nconnection: close\r\n", 1);
        server.write_all(head.as_bytes()).await?;
        copy_bidirectional(&mut client, &mut server).await?;
    }
    Ok(())
}
