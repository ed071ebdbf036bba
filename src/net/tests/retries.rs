use super::*;

#[test]
fn passing_faults_are_retried() {
    let server = Server::replying([reply(503, &[], b""), Vec::new(), cut(content()), content()]);
    assert_eq!(get(&client(), &server.url).unwrap(), "content");
}

#[test]
fn retries_end_and_a_refusal_gets_none() {
    let cut_chunks = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n".to_vec();
    let ignores_ranges = cut(reply(200, &[("ETag", "\"a\"")], b"content"));
    let all = &[1, 2, 4, 8, 8][..];
    for (reply, cause, pauses) in [
        (cut(content()), "connection was cut", all),
        (cut_chunks, "connection was cut", all),
        (ignores_ranges, "connection was cut", all),
        (reply(404, &[], b""), "404 Not Found", &[]),
        (reply(429, &[("Retry-After", "86400")], b""), "a pause of 86400 s", &[]),
    ] {
        let server = Server::replying([reply]);
        assert_refused(get(&client(), &server.url), cause);
        assert_eq!(PAUSES.take(), pauses);
        assert_eq!(server.requests().len(), pauses.len() + 1);
    }
}

#[test]
fn the_pause_is_the_one_that_the_server_asks_for() {
    for (status, rate_limit, retry_after, pause) in [
        (429, r#""resolvers";r=0;t=20"#, "", 21),
        (429, r#""api" ; t = 299 ; r = 0"#, "5", 300),
        (429, r#""a";r=0;t=3, "b";r=7;t=90, "c";r=0;t=40"#, "", 41),
        (429, r#""resolvers";r=7;t=20"#, "5", 5),
        (429, "nonsense", "", 1),
        (429, "", "Wed, 21 Oct 2015 07:28:00 GMT", 1),
        (503, r#""resolvers";r=0;t=20"#, "120", 120),
    ] {
        let headers = [("RateLimit", rate_limit), ("Retry-After", retry_after)];
        let server = Server::replying([reply(status, &headers, b""), content()]);
        assert_eq!(get(&client(), &server.url).unwrap(), "content");
        assert_eq!(PAUSES.take(), [pause], "{headers:?}");
    }
}
