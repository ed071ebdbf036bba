use std::io::Read;

use super::*;
use crate::net::http::{public, redirect};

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

/// The first three bytes of "content", and then a cut.
fn beginning(etag: &str) -> Vec<u8> {
    cut(cut(cut(cut(reply(200, &[("ETag", etag)], b"content")))))
}

fn rest(from: usize, etag: &str) -> Vec<u8> {
    let range = format!("bytes {from}-6/7");
    reply(206, &[("ETag", etag), ("Content-Range", &range)], &b"content"[from..])
}

#[test]
fn a_cut_download_goes_on_from_where_it_stopped() {
    let busy = reply(503, &[], b"");
    let server = Server::replying([
        beginning("\"a\""),
        busy.clone(),
        cut(rest(3, "\"a\"")),
        busy,
        rest(6, "\"a\""),
    ]);
    assert_eq!(get(&client(), &server.url).unwrap(), "content");
    let requests = server.requests();
    assert!(requests[2].contains("range: bytes=3-") && requests[2].contains("if-range: \"a\""));
    assert!(requests[4].contains("range: bytes=6-"));
    assert_eq!(PAUSES.take(), [1, 2, 1, 2], "progress starts the count anew");
}

#[test]
fn bytes_that_may_not_belong_together_are_never_joined() {
    let new = reply(200, &[], b"a");
    for wrong in [new.clone(), rest(3, "\"b\""), rest(2, "\"a\"")] {
        let server = Server::replying([beginning("\"a\""), wrong, new.clone()]);
        assert_eq!(get(&client(), &server.url).unwrap(), "a");
        assert!(server.requests()[2..].iter().all(|head| !head.contains("range")));
    }
    let server = Server::replying([beginning("W/\"a\""), content()]);
    assert_eq!(get(&client(), &server.url).unwrap(), "content");
    assert!(!server.requests()[1].contains("range"));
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
fn messages_leave_out_passwords_and_signatures() {
    assert_eq!(
        public("https://me:secret@a.invalid/x@1.zip?key=secret"),
        "https://a.invalid/x@1.zip"
    );
}
