//! Every test talks to a server of its own on the loopback interface.

mod archives;
mod proxies;
mod retries;
mod transfers;
mod weights;

use std::cell::RefCell;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;

use super::http::{Client, Request};
use super::proxy::Proxies;
use super::transfer::Destination;
use crate::progress::{Progress, Silent};

/// Answers with raw bytes, so that it can also break the protocol.
struct Server {
    url: String,
    /// The head of each request so far, in lower case.
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// Gives the replies in turn, and the last one from then on.
    fn replying(replies: impl Into<Vec<Vec<u8>>>) -> Self {
        let replies = replies.into();
        Self::new(move |turn, stream| {
            stream.write_all(&replies[turn.min(replies.len() - 1)]).ok();
        })
    }

    fn new(answer: impl Fn(usize, &mut TcpStream) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let log = requests.clone();
        std::thread::spawn(move || {
            for (turn, mut stream) in listener.incoming().flatten().enumerate() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                log.lock().unwrap().push(head.join("\n").to_lowercase());
                answer(turn, &mut stream);
            }
        });
        Self { url, requests }
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn reply(status: u16, headers: &[(&str, &str)], body: &[u8]) -> Vec<u8> {
    let mut head = format!(
        "HTTP/1.1 {status} Status\r\nConnection: close\r\nContent-Length: {}\r\n",
        body.len()
    );
    head.extend(headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
    [head.as_bytes(), b"\r\n", body].concat()
}

fn cut(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.pop();
    bytes
}

fn content() -> Vec<u8> {
    reply(200, &[], b"content")
}

thread_local! {
    /// The seconds of each pause that this test's clients have asked for.
    static PAUSES: RefCell<Vec<u64>> = RefCell::default();
}

/// Takes nothing from the environment, and notes its pauses instead of making them.
fn client() -> Client {
    Client {
        proxies: Proxies::default(),
        timeout: Duration::from_secs(60),
        sleep: |pause| PAUSES.with_borrow_mut(|pauses| pauses.push(pause.as_secs())),
    }
}

fn get(client: &Client, url: &str) -> Result<String> {
    let scratch = tempfile::tempdir()?;
    let request = Request { url, name: "file", token: Some("secret"), advice: &|_| None };
    let destination = Destination { folder: scratch.path(), max_bytes: 100, verify: &|_| Ok(()) };
    Ok(io::read_to_string(client.download(&request, &destination, &Silent)?)?)
}

/// An environment that holds only the variables in `set`.
fn variables(set: &[(&str, &str)]) -> impl Fn(&str) -> Option<String> {
    |name| set.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned())
}

#[derive(Default)]
struct Notes(Mutex<String>);

impl Progress for Notes {
    fn note(&self, message: &str) {
        self.0.lock().unwrap().push_str(message);
    }
}

/// Runs `action` whenever a piece of work ends: the moment for another process to cut in.
struct AtFinish<F>(F);

impl<F: Fn() + Sync> Progress for AtFinish<F> {
    fn finish(&self) {
        self.0();
    }
}

/// Leaves no way to take a lock in `cache`.
fn forbid_locks(cache: &Path) {
    std::fs::create_dir_all(cache).unwrap();
    std::fs::write(cache.join(".locks"), "").unwrap();
}

/// Every file and link below `folder` but the locks, sorted.
fn files(folder: &Path) -> Vec<String> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    entries
        .filter(|entry| !entry.file_type().is_dir())
        .map(|entry| {
            entry.path().strip_prefix(folder).unwrap().to_string_lossy().replace('\\', "/")
        })
        .filter(|path| !path.contains(".locks"))
        .collect()
}

/// Gives the whole message.
#[track_caller]
fn assert_refused<T>(result: Result<T>, cause: &str) -> String {
    let message = format!("{:#}", result.err().expect("it succeeded"));
    assert!(message.contains(cause), "{message}");
    message
}
