//! Requests over HTTP: redirects, time-outs, and where a token may go.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use oxiri::{Iri, IriRef};
use ureq::http::{HeaderMap, HeaderName, Method, Response, StatusCode, Uri, header};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, Proxy};

use super::proxy::Proxies;
use super::retry::{Failure, Refusal, retry};
use super::transfer::{Destination, Transfer};
use crate::progress::Progress;

const MAX_REDIRECTS: usize = 10;

#[derive(Clone)]
pub struct Client {
    pub proxies: Proxies,
    /// For connecting, and for each wait for more bytes. A slow download may take any time.
    pub timeout: Duration,
    /// Waits between two attempts.
    pub sleep: fn(Duration),
}

pub struct Request<'a> {
    pub url: &'a str,
    /// What the progress bar calls it.
    pub name: &'a str,
    /// Sent to the scheme, host and port of `url`, and nowhere else.
    pub token: Option<&'a str>,
    /// What a status from this server means for the user.
    pub advice: &'a dyn Fn(StatusCode) -> Option<&'static str>,
}

impl Request<'_> {
    /// The advice on `error`, ready to end a message with.
    pub fn hint(&self, error: &Error) -> String {
        let refusal = error.downcast_ref::<Refusal>();
        let advice = refusal.and_then(|refusal| (self.advice)(refusal.status));
        advice.map(|advice| format!(" ({advice})")).unwrap_or_default()
    }
}

impl Client {
    /// `variable` gives the value of an environment variable, as [`super::variable`] does.
    pub fn from_variables(variable: &impl Fn(&str) -> Option<String>) -> Self {
        Self {
            proxies: Proxies::from_variables(variable),
            timeout: Duration::from_secs(30),
            sleep: std::thread::sleep,
        }
    }

    /// The headers of the first response that is `enough`, or else of the last.
    pub fn head(
        &self,
        request: &Request,
        enough: fn(&HeaderMap) -> bool,
        progress: &dyn Progress,
    ) -> Result<HeaderMap> {
        retry(request, self.sleep, progress, || {
            Ok(self.follow(Method::HEAD, request, &[], enough)?.into_parts().0.headers)
        })
    }

    /// Gives a file without a name, which is gone once it is dropped.
    pub fn download(
        &self,
        request: &Request,
        destination: &Destination,
        progress: &dyn Progress,
    ) -> Result<File> {
        let mut transfer = Transfer::new(destination)?;
        retry(request, self.sleep, progress, || {
            let response = self.follow(Method::GET, request, &transfer.range(), |_| false)?;
            transfer.receive(response, request.name, progress)
        })?;
        transfer.finish()
    }

    /// Follows redirects, up to a response whose headers are `enough`.
    fn follow(
        &self,
        method: Method,
        request: &Request,
        extra_headers: &[(HeaderName, String)],
        enough: fn(&HeaderMap) -> bool,
    ) -> Result<Response<Body>, Failure> {
        let home = Origin::of(request.url)?;
        let mut url = request.url.to_owned();
        for _ in 0..=MAX_REDIRECTS {
            let origin = Origin::of(&url)?;
            let mut hop = ureq::http::Request::builder().method(&method).uri(&url);
            for (name, value) in extra_headers {
                hop = hop.header(name, value);
            }
            if let Some(token) = request.token.filter(|_| origin == home) {
                hop = hop.header(header::AUTHORIZATION, format!("Bearer {token}"));
            }
            let hop = hop.body(()).context("the token has a character that HTTP does not allow")?;
            let response = self.agent(self.proxies.choose(&origin)?).run(hop)?;
            let headers = response.headers();
            match (response.status().as_u16(), text(headers, "location")) {
                (200 | 206, _) => return Ok(response),
                (301..=303 | 307 | 308, _) if enough(headers) => return Ok(response),
                (301..=303 | 307 | 308, Some(location)) => url = redirect(&url, location)?,
                _ => return Err(Refusal::new(response.status(), headers).into()),
            }
        }
        Err(anyhow!("the server redirected more than {MAX_REDIRECTS} times").into())
    }

    fn agent(&self, proxy: Option<Proxy>) -> Agent {
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is quick to build")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(provider))
            .build();
        Agent::config_builder()
            .tls_config(tls)
            .proxy(proxy)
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

#[derive(PartialEq)]
pub struct Origin {
    pub is_secure: bool,
    /// In lower case.
    pub host: String,
    pub port: u16,
}

impl Origin {
    pub fn of(url: &str) -> Result<Self> {
        let uri: Uri = url.parse().context("the address is not valid")?;
        let (is_secure, usual_port) = match uri.scheme_str() {
            Some("https") => (true, 443),
            Some("http") => (false, 80),
            _ => bail!("an address must start with https:// or http://"),
        };
        let host = uri.host().unwrap_or_default().to_ascii_lowercase();
        Ok(Self { is_secure, host, port: uri.port_u16().unwrap_or(usual_port) })
    }
}

pub(super) fn redirect(from: &str, location: &str) -> Result<String> {
    let to = Iri::parse_unchecked(from)
        .resolve_unchecked(&IriRef::parse_unchecked(location))
        .into_inner();
    ensure!(
        Origin::of(&to)?.is_secure || !Origin::of(from)?.is_secure,
        "the server redirected from HTTPS to unencrypted HTTP"
    );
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
