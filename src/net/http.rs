//! The one download routine: redirects, time-outs, retries and a limit on size.

use std::fs::File;
use std::io::{ErrorKind, Read, Seek, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, ensure};
use indicatif::DecimalBytes;
use oxiri::{Iri, IriRef};
use ureq::http::{HeaderMap, Method, Response, StatusCode, Uri, header};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, Proxy, ProxyProtocol};

use crate::progress::{Progress, Unit};

const ATTEMPTS: u32 = 4;
const MAX_REDIRECTS: usize = 10;
/// The longest pause that a server's `Retry-After` is granted.
const MAX_PAUSE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Client {
    pub proxy: Option<Proxy>,
    /// For connecting, and for each wait for more bytes. A slow download may take any time.
    pub timeout: Duration,
    /// Before the second attempt. It doubles with each further one.
    pub pause: Duration,
}

pub struct Request<'a> {
    pub url: &'a str,
    /// What the progress bar calls it.
    pub name: &'a str,
    /// Sent to the scheme, host and port of `url`, and nowhere else.
    pub token: Option<&'a str>,
}

/// Where a download goes, and what it must satisfy.
pub struct Destination<'a> {
    /// A folder on the disk that should hold the bytes.
    pub folder: &'a Path,
    pub max_bytes: u64,
    /// An error here means that the bytes were damaged on the way, and are worth another attempt.
    pub verify: &'a dyn Fn(&File) -> Result<()>,
}

/// A response that is neither the file nor a redirect.
#[derive(Debug)]
pub struct Refusal(pub StatusCode);

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "the server answered {}", self.0)
    }
}

impl std::error::Error for Refusal {}

/// Why an attempt failed.
enum Failure {
    Lasting(Error),
    /// With the pause that the server asked for, if any.
    Passing(Error, Option<Duration>),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Lasting(error)
    }
}

impl From<ureq::Error> for Failure {
    /// A connection that breaks may hold next time. One that cannot be made, or trusted, will not.
    fn from(error: ureq::Error) -> Self {
        use ErrorKind::*;
        match error {
            ureq::Error::Timeout(_) => Self::Passing(anyhow!("the connection timed out"), None),
            ureq::Error::Io(error) => match error.kind() {
                UnexpectedEof | ConnectionReset | ConnectionAborted | BrokenPipe | TimedOut => {
                    Self::Passing(anyhow!("the connection was cut"), None)
                }
                _ => Self::Lasting(error.into()),
            },
            error => Self::Lasting(error.into()),
        }
    }
}

impl Client {
    pub fn from_env() -> Self {
        Self {
            proxy: Proxy::try_from_env(),
            timeout: Duration::from_secs(30),
            pause: Duration::from_millis(500),
        }
    }

    /// The headers of the first response that is `enough`, or else of the last.
    pub fn head(
        &self,
        request: &Request,
        enough: fn(&HeaderMap) -> bool,
        progress: &dyn Progress,
    ) -> Result<HeaderMap> {
        self.retry(request, progress, |agent| {
            Ok(follow(agent, Method::HEAD, request, enough)?.into_parts().0.headers)
        })
    }

    /// The file has no name, so that not even a killed process leaves it behind.
    pub fn download(
        &self,
        request: &Request,
        destination: &Destination,
        progress: &dyn Progress,
    ) -> Result<File> {
        self.retry(request, progress, |agent| {
            let body = follow(agent, Method::GET, request, |_| false)?.into_body();
            let announced = body.content_length();
            destination.check_length(announced.unwrap_or(0))?;
            progress.start(&format!("downloading {}", request.name), announced, Unit::Bytes);
            let saved = destination.save(body, progress);
            progress.finish();
            saved
        })
    }

    fn retry<T>(
        &self,
        request: &Request,
        progress: &dyn Progress,
        attempt: impl Fn(&Agent) -> Result<T, Failure>,
    ) -> Result<T> {
        // Ureq would go round a SOCKS proxy without a word.
        if let Some(proxy) = &self.proxy {
            ensure!(
                matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https)
                    || request.url.parse().is_ok_and(|uri| proxy.is_no_proxy(&uri)),
                "SOCKS proxies are not supported: unset ALL_PROXY, and name an HTTP proxy in HTTPS_PROXY"
            );
        }
        let agent = self.agent();
        let mut attempts = 0;
        loop {
            attempts += 1;
            match attempt(&agent) {
                Ok(result) => return Ok(result),
                Err(Failure::Passing(error, asked)) if attempts < ATTEMPTS => {
                    progress.note(&format!("{}: {error}; trying again", request.name));
                    let backoff = self.pause * 2_u32.pow(attempts - 1);
                    std::thread::sleep(asked.unwrap_or(backoff).min(MAX_PAUSE));
                }
                Err(Failure::Passing(error, _) | Failure::Lasting(error)) => return Err(error),
            }
        }
    }

    fn agent(&self) -> Agent {
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is quick to build")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(provider))
            .build();
        Agent::config_builder()
            .tls_config(tls)
            .proxy(self.proxy.clone())
            .user_agent(concat!("onecycle/", env!("CARGO_PKG_VERSION")))
            .accept_encoding("identity")
            .http_status_as_error(false)
            // The hub describes a file on the redirect to it, so `follow` must see each one.
            .max_redirects(0)
            .timeout_resolve(Some(self.timeout))
            .timeout_connect(Some(self.timeout))
            .timeout_per_read(Some(self.timeout))
            .timeout_per_write(Some(self.timeout))
            .build()
            .into()
    }
}

/// Follows redirects, up to a response whose headers are `enough`.
fn follow(
    agent: &Agent,
    method: Method,
    request: &Request,
    enough: fn(&HeaderMap) -> bool,
) -> Result<Response<Body>, Failure> {
    let home = origin(request.url)?;
    let mut url = request.url.to_owned();
    for _ in 0..=MAX_REDIRECTS {
        let mut hop = ureq::http::Request::builder().method(&method).uri(&url);
        if let Some(token) = request.token
            && origin(&url)? == home
        {
            hop = hop.header(header::AUTHORIZATION, format!("Bearer {token}"));
        }
        let response = agent
            .run(hop.body(()).context("the token has a character that HTTP does not allow")?)?;
        let headers = response.headers();
        match (response.status().as_u16(), text(headers, "location")) {
            (200, _) => return Ok(response),
            (301..=303 | 307 | 308, _) if enough(headers) => return Ok(response),
            (301..=303 | 307 | 308, Some(location)) => url = redirect(&url, location)?,
            _ => return Err(refusal(&response)),
        }
    }
    Err(anyhow!("the server redirected more than {MAX_REDIRECTS} times").into())
}

fn refusal(response: &Response<Body>) -> Failure {
    let error = Refusal(response.status()).into();
    match response.status().as_u16() {
        408 | 429 | 500 | 502..=504 => {
            let seconds =
                text(response.headers(), "retry-after").and_then(|text| text.parse().ok());
            Failure::Passing(error, seconds.map(Duration::from_secs))
        }
        _ => Failure::Lasting(error),
    }
}

impl Destination<'_> {
    /// Reading fails on a body that is shorter than announced.
    fn save(&self, body: Body, progress: &dyn Progress) -> Result<File, Failure> {
        let unwritable = || format!("cannot write to {}", self.folder.display());
        let mut file = tempfile::tempfile_in(self.folder).with_context(unwritable)?;
        let mut reader = body.into_reader();
        let mut buffer = vec![0; 1 << 17];
        let mut length = 0;
        while let count @ 1.. = reader.read(&mut buffer).map_err(ureq::Error::from)? {
            length += count as u64;
            self.check_length(length)?;
            file.write_all(&buffer[..count]).with_context(unwritable)?;
            progress.advance(count as u64);
        }
        file.rewind().with_context(unwritable)?;
        (self.verify)(&file).map_err(|error| Failure::Passing(error, None))?;
        file.rewind().with_context(unwritable)?;
        Ok(file)
    }

    fn check_length(&self, length: u64) -> Result<()> {
        let limit = DecimalBytes(self.max_bytes);
        ensure!(length <= self.max_bytes, "it is larger than the limit of {limit}");
        Ok(())
    }
}

/// Scheme, host and port.
fn origin(url: &str) -> Result<(bool, String, u16)> {
    let uri: Uri = url.parse().context("the address is not valid")?;
    let (secure, port) = match uri.scheme_str() {
        Some("https") => (true, 443),
        Some("http") => (false, 80),
        _ => return Err(anyhow!("an address must start with https:// or http://")),
    };
    let host = uri.host().unwrap_or_default().to_ascii_lowercase();
    Ok((secure, host, uri.port_u16().unwrap_or(port)))
}

pub(super) fn redirect(from: &str, location: &str) -> Result<String> {
    let to = Iri::parse_unchecked(from)
        .resolve_unchecked(&IriRef::parse_unchecked(location))
        .into_inner();
    let ((was_secure, ..), (secure, ..)) = (origin(from)?, origin(&to)?);
    ensure!(secure || !was_secure, "the server redirected from HTTPS to unencrypted HTTP");
    Ok(to)
}

pub fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// For messages: without the password or signed query that an address may carry.
pub fn public(url: &str) -> String {
    let url = url.split(['?', '#']).next().unwrap_or(url);
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |i| i + 3));
    let authority = rest.split('/').next().unwrap_or(rest);
    format!("{scheme}{}", &rest[authority.rfind('@').map_or(0, |i| i + 1)..])
}
