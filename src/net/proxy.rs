//! Which proxy an address goes through.
//!
//! Ureq reads the same variables, but takes one proxy for every scheme, and does not let a domain
//! in `no_proxy` stand for its subdomains, as curl and the hub's client do.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use ureq::{Proxy, ProxyProtocol};

use super::http::Origin;

#[derive(Clone, Default)]
pub struct Proxies {
    https: Option<Variable>,
    http: Option<Variable>,
    /// The entries of `no_proxy`, in lower case.
    exempt: Vec<String>,
}

#[derive(Clone)]
struct Variable {
    name: String,
    value: String,
}

impl Proxies {
    /// `variable` gives the value of an environment variable, unless it is unset or empty.
    pub fn from_variables(variable: &impl Fn(&str) -> Option<String>) -> Self {
        let read = |name: &str| {
            [name.to_owned(), name.to_uppercase()]
                .into_iter()
                .find_map(|name| Some(Variable { value: variable(&name)?, name }))
        };
        let exempt = read("no_proxy").map(|list| list.value.to_lowercase()).unwrap_or_default();
        Self {
            https: ["https_proxy", "all_proxy", "http_proxy"].into_iter().find_map(read),
            http: ["http_proxy", "all_proxy", "https_proxy"].into_iter().find_map(read),
            exempt: exempt.split([',', ' ']).filter(|it| !it.is_empty()).map(Into::into).collect(),
        }
    }

    /// A proxy that cannot be used is an error, since going round it may be against the rules.
    pub fn choose(&self, origin: &Origin) -> Result<Option<Proxy>> {
        let variable = if origin.is_secure { &self.https } else { &self.http };
        let Some(Variable { name, value }) = variable else { return Ok(None) };
        if self.exempt.iter().any(|entry| covers(entry, origin)) {
            return Ok(None);
        }
        // The value may hold a password, so no message repeats it.
        let proxy = Proxy::new(value).ok().with_context(|| {
            format!("{name} is not the address of a proxy, such as http://proxy.example:3128")
        })?;
        ensure!(
            matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https),
            "{name} names a SOCKS proxy, which is not supported: name an HTTP proxy in https_proxy"
        );
        Ok(Some(proxy))
    }
}

/// Whether one entry of `no_proxy` exempts `origin`.
fn covers(entry: &str, origin: &Origin) -> bool {
    let port = format!(":{}", origin.port);
    // The last group of a bare IPv6 address is no port.
    let entry = entry.strip_suffix(&port).filter(|_| address(entry).is_none()).unwrap_or(entry);
    let host = origin.host.trim_end_matches('.');
    if let Some(prefix) = entry.strip_suffix('*') {
        return host.starts_with(prefix);
    }
    if let Some(host) = address(host) {
        return is_in_network(host, entry).unwrap_or(false);
    }
    let domain = entry.trim_start_matches('*').trim_end_matches('.');
    host.strip_suffix(domain)
        .is_some_and(|rest| rest.is_empty() || rest.ends_with('.') || domain.starts_with('.'))
}

/// `network` is one address, or a range such as `10.0.0.0/8`.
fn is_in_network(host: IpAddr, network: &str) -> Option<bool> {
    let (base, length) = network.split_once('/').unzip();
    let (equal_bits, all_bits) = match (host, address(base.unwrap_or(network))?) {
        (IpAddr::V4(a), IpAddr::V4(b)) => ((a.to_bits() ^ b.to_bits()).leading_zeros(), 32),
        (IpAddr::V6(a), IpAddr::V6(b)) => ((a.to_bits() ^ b.to_bits()).leading_zeros(), 128),
        _ => return None,
    };
    Some(equal_bits >= length.map_or(Ok(all_bits), str::parse).ok()?)
}

fn address(host: &str) -> Option<IpAddr> {
    host.trim_start_matches('[').trim_end_matches(']').parse().ok()
}
