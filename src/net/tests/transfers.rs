use std::io::{self, Read};
use std::time::Instant;

use super::*;
use crate::net::http::{Destination, Request, public, redirect};
use crate::progress::Silent;

fn get(client: &Client, url: &str) -> Result<String> {
    let scratch = tempfile::tempdir()?;
    let request = Request { url, name: "file", token: Some("secret") };
    let destination = Destination { folder: scratch.path(), max_bytes: 100, verify: &|_| Ok(()) };
    Ok(io::read_to_string(client.download(&request, &destination, &Silent)?)?)
}

fn content() -> Vec<u8> {
    reply(200, &[], b"content")
}

#[test]
fn the_token_follows_no_redirect_to_another_server() {
    let storage = Server::replying([reply(307, &[("Location", "moved")], b""), content()]);
    let hub = Server::replying([
        reply(301, &[("Location", "../b/file?x=1")], b""),
        reply(302, &[("Location", &format!("{}/blob", storage.url))], b""),
    ]);
    assert_eq!(get(&client(), &format!("{}/a/file", hub.url)).unwrap(), "content");
    assert!(hub.requests()[1].starts_with("get /b/file?x=1 "));
    assert!(hub.requests().iter().all(|head| head.contains("authorization: bearer secret")));
    assert!(storage.requests()[1].starts_with("get /moved "));
    assert!(storage.requests().iter().all(|head| !head.contains("secret")));
}

#[test]
fn redirects_neither_loop_nor_drop_encryption() {
    let server = Server::replying([reply(302, &[("Location", "/")], b"")]);
    assert_refused(get(&client(), &server.url), "more than 10 times");
    assert_refused(redirect("https://a.invalid/", "http://a.invalid/"), "unencrypted");
    assert_refused(redirect("https://a.invalid/", "ftp://a.invalid/"), "must start with");
}

#[test]
fn passing_faults_are_retried() {
    let server = Server::replying([reply(503, &[], b""), Vec::new(), cut(content()), content()]);
    assert_eq!(get(&client(), &server.url).unwrap(), "content");
}

#[test]
fn retries_end_and_a_refusal_gets_none() {
    let cut_chunks = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n".to_vec();
    for (reply, cause, attempts) in [
        (cut(content()), "connection was cut", 4),
        (cut_chunks, "connection was cut", 4),
        (reply(404, &[], b""), "404 Not Found", 1),
    ] {
        let server = Server::replying([reply]);
        assert_refused(get(&client(), &server.url), cause);
        assert_eq!(server.requests().len(), attempts);
    }
}

#[test]
fn retry_after_is_waited_for() {
    let server = Server::replying([reply(429, &[("Retry-After", "1")], b""), content()]);
    let start = Instant::now();
    get(&client(), &server.url).unwrap();
    assert!(start.elapsed() >= Duration::from_secs(1));
}

#[test]
fn a_stalled_body_times_out() {
    let server = Server::new(|_, stream| {
        stream.write_all(&cut(content())).ok();
        stream.read_to_end(&mut Vec::new()).ok();
    });
    let impatient = Client { timeout: Duration::from_millis(50), ..client() };
    assert_refused(get(&impatient, &server.url), "timed out");
}

#[test]
fn the_size_limit_holds_with_or_without_an_announced_length() {
    let announced = b"HTTP/1.1 200 OK\r\nContent-Length: 101\r\n\r\n".to_vec();
    let unannounced = [&b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"[..], &[0; 101]].concat();
    for reply in [announced, unannounced] {
        assert_refused(get(&client(), &Server::replying([reply]).url), "limit of 100 B");
    }
}

#[test]
fn a_proxy_carries_the_request() {
    let (proxy, server) = (Server::replying([content()]), Server::replying([reply(500, &[], b"")]));
    let client = Client { proxy: Some(ureq::Proxy::new(&proxy.url).unwrap()), ..client() };
    let url = format!("{}/file", server.url);
    assert_eq!(get(&client, &url).unwrap(), "content");
    assert!(proxy.requests()[0].contains(&url));
    assert!(server.requests().is_empty());
}

#[test]
fn a_socks_proxy_is_refused_and_not_bypassed() {
    let server = Server::replying([content()]);
    let proxy = ureq::Proxy::new(&server.url.replace("http", "socks5")).ok();
    assert_refused(get(&Client { proxy, ..client() }, &server.url), "SOCKS");
    assert!(server.requests().is_empty());
}

#[test]
fn messages_leave_out_passwords_and_signatures() {
    assert_eq!(
        public("https://me:secret@a.invalid/x@1.zip?key=secret"),
        "https://a.invalid/x@1.zip"
    );
}
