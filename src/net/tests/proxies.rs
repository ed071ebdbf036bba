use super::*;
use crate::net::http::Origin;

fn behind(set: &[(&str, &str)]) -> Client {
    Client { proxies: Proxies::from_variables(&variables(set)), ..client() }
}

/// The host of the proxy for `url`. Nothing is connected to.
fn chosen(set: &[(&str, &str)], url: &str) -> Option<String> {
    let proxy = behind(set).proxies.choose(&Origin::of(url).unwrap()).unwrap();
    proxy.map(|proxy| proxy.host().to_owned())
}

#[test]
fn each_hop_goes_through_the_proxy_unless_it_is_exempt() {
    let proxy = Server::replying([content()]);
    let storage = Server::replying([reply(500, &[], b"")]);
    let file = format!("{}/file", storage.url);
    let mirror = Server::replying([reply(302, &[("Location", &file)], b"")]);
    let exempt = mirror.url.trim_start_matches("http://");
    let client = behind(&[("http_proxy", &proxy.url), ("no_proxy", exempt)]);

    assert_eq!(get(&client, &mirror.url).unwrap(), "content");
    assert_eq!(mirror.requests().len(), 1);
    assert!(proxy.requests()[0].contains(&file));
    assert!(storage.requests().is_empty());
}

#[test]
fn a_scheme_takes_its_own_variable_first() {
    let set = [
        ("https_proxy", "lower.invalid"),
        ("HTTPS_PROXY", "upper.invalid"),
        ("ALL_PROXY", "all.invalid"),
        ("http_proxy", "plain.invalid"),
    ];
    for (first, (_, host)) in set.iter().enumerate() {
        assert_eq!(chosen(&set[first..], "https://a.invalid").as_deref(), Some(*host));
    }
    assert_eq!(chosen(&set, "http://a.invalid").as_deref(), Some("plain.invalid"));
    assert_eq!(chosen(&[], "https://a.invalid"), None);
}

#[test]
fn no_proxy_covers_subdomains_ports_and_networks() {
    for (list, host, is_exempt) in [
        ("lab.invalid", "lab.invalid", true),
        ("other.invalid, LAB.invalid", "hub.Lab.invalid", true),
        ("lab.invalid.", "hub.lab.invalid.", true),
        ("lab.invalid", "colab.invalid", false),
        ("lab.invalid", "lab.invalid.example", false),
        (".lab.invalid", "hub.lab.invalid", true),
        (".lab.invalid", "lab.invalid", false),
        ("*.lab.invalid", "hub.lab.invalid", true),
        ("*", "lab.invalid", true),
        (",.", "lab.invalid", false),
        ("lab.invalid:443", "hub.lab.invalid", true),
        ("lab.invalid:8443", "lab.invalid", false),
        ("127.0.0.1", "127.0.0.1:8443", true),
        ("127.0.0.1,0.0.11", "127.0.0.11", false),
        ("127.0.*", "127.0.3.1", true),
        ("127.0.0.0/22", "127.0.3.1", true),
        ("127.0.0.0/23", "127.0.3.1", false),
        ("::1", "[::1]:1", true),
        ("[::1]:8443", "[::1]:8443", true),
        ("::/64", "[::1]", true),
        ("::/0", "127.0.0.1", false),
    ] {
        let set = [("HTTPS_PROXY", "proxy.invalid"), ("NO_PROXY", list)];
        let proxy = chosen(&set, &format!("https://{host}/file"));
        assert_eq!(proxy.is_none(), is_exempt, "{host} with {list}");
    }
}

#[test]
fn a_proxy_that_cannot_be_used_is_refused_and_not_bypassed() {
    let server = Server::replying([content()]);
    for (scheme, cause) in
        [("socks5://", "ALL_PROXY names a SOCKS"), ("htp://", "ALL_PROXY is not the address")]
    {
        let proxy = server.url.replace("http://", &format!("{scheme}me:secret@"));
        let message = assert_refused(get(&behind(&[("ALL_PROXY", &proxy)]), &server.url), cause);
        assert!(!message.contains("secret"), "{message}");
    }
    assert!(server.requests().is_empty());
}
