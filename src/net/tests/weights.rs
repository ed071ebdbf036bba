use std::fs;
use std::path::PathBuf;

use super::*;
use crate::net::hub::Hub;
use crate::progress::Silent;

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
/// The SHA-256 of "abc".
const CHECKSUM: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

fn hub(server: &Server, cache: &Path) -> Hub {
    Hub {
        cache: cache.to_owned(),
        endpoint: server.url.clone(),
        token: None,
        offline: false,
        client: client(),
    }
}

fn fetch(hub: &Hub) -> Result<PathBuf> {
    hub.fetch("owner/net", "model.safetensors", &Silent)
}

/// As a mirror answers, with no redirect.
fn direct(body: &[u8]) -> Vec<u8> {
    reply(200, &[("X-Repo-Commit", COMMIT), ("ETag", &format!("W/\"{CHECKSUM}\""))], body)
}

#[test]
#[cfg(unix)]
fn weights_land_in_the_standard_layout_and_need_no_network_again() {
    let storage =
        Server::replying([reply(200, &[("ETag", "\"the-storage-has-its-own\"")], b"abc")]);
    let linked = [
        ("Location", &*storage.url),
        ("X-Repo-Commit", COMMIT),
        ("X-Linked-ETag", &format!("\"{CHECKSUM}\"")),
        ("X-Linked-Size", "3"),
    ];
    let server = Server::replying([reply(302, &linked, b"")]);
    let cache = tempfile::tempdir().unwrap();
    let hub = hub(&server, cache.path());

    let path = fetch(&hub).unwrap();
    let model = cache.path().join("models--owner--net");
    assert!(server.requests()[0].starts_with("head /owner/net/resolve/main/model.safetensors "));
    assert_eq!(
        files(&model),
        [
            format!("blobs/{CHECKSUM}"),
            "refs/main".to_owned(),
            format!("snapshots/{COMMIT}/model.safetensors")
        ]
    );
    assert_eq!(fs::read_to_string(model.join("refs/main")).unwrap(), COMMIT);
    assert_eq!(fs::read_link(&path).unwrap(), Path::new("../../blobs").join(CHECKSUM));
    assert_eq!(fs::read(&path).unwrap(), b"abc");

    assert_eq!(fetch(&hub).unwrap(), path);
    assert_eq!((server.requests().len(), storage.requests().len()), (2, 1));

    fs::remove_file(model.join("blobs").join(CHECKSUM)).unwrap();
    assert_eq!(fs::read(fetch(&hub).unwrap()).unwrap(), b"abc", "a deleted blob is fetched again");
}

#[test]
fn offline_uses_the_cache_or_says_what_to_do() {
    let (server, cache) = (Server::replying([direct(b"abc")]), tempfile::tempdir().unwrap());
    let offline = Hub { offline: true, ..hub(&server, cache.path()) };
    let message = assert_refused(fetch(&offline), "HF_HUB_OFFLINE");
    assert!(message.contains("model.weights=FILE"), "{message}");
    assert!(server.requests().is_empty());
    let path = fetch(&hub(&server, cache.path())).unwrap();
    assert_eq!(fetch(&offline).unwrap(), path);
}

#[test]
fn a_failed_download_leaves_nothing() {
    let short = [("X-Repo-Commit", COMMIT), ("ETag", "etag"), ("X-Linked-Size", "4")];
    for (reply, cause) in [
        (cut(direct(b"abc")), "connection was cut"),
        (direct(b"abd"), "checksum"),
        (reply(200, &short, b"abc"), "3 bytes arrived instead of 4"),
        (reply(200, &[], b"<html>Please log in"), "not the hub's"),
        (reply(200, &[("X-Repo-Commit", "../x"), ("ETag", "etag")], b"abc"), "not the hub's"),
        (reply(401, &[], b""), "HF_TOKEN"),
    ] {
        let cache = tempfile::tempdir().unwrap();
        let message = assert_refused(fetch(&hub(&Server::replying([reply]), cache.path())), cause);
        assert!(message.contains("model.weights=FILE"), "{message}");
        assert_eq!(files(cache.path()), [""; 0]);
    }
}

#[test]
fn a_mirror_may_describe_a_renamed_model_to_head_requests_alone() {
    let renamed = reply(307, &[("Location", "/new/name")], b"");
    let server =
        Server::replying([renamed.clone(), direct(b"abc"), renamed, reply(200, &[], b"abc")]);
    let cache = tempfile::tempdir().unwrap();
    assert_eq!(fs::read(fetch(&hub(&server, cache.path())).unwrap()).unwrap(), b"abc");
}

#[test]
fn corrupt_bytes_are_fetched_again() {
    let (server, cache) = (
        Server::replying([direct(b"abc"), direct(b"abd"), direct(b"abc")]),
        tempfile::tempdir().unwrap(),
    );
    assert_eq!(fs::read(fetch(&hub(&server, cache.path())).unwrap()).unwrap(), b"abc");
}

#[test]
fn simultaneous_fetches_download_once() {
    let server = Server::new(|_, stream| {
        std::thread::sleep(Duration::from_millis(100));
        stream.write_all(&direct(b"abc")).unwrap();
    });
    let cache = tempfile::tempdir().unwrap();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                assert_eq!(fs::read(fetch(&hub(&server, cache.path())).unwrap()).unwrap(), b"abc")
            });
        }
    });
    let requests = server.requests();
    assert_eq!(requests.iter().filter(|head| head.starts_with("get ")).count(), 1);
}

#[test]
fn a_name_cannot_be_a_path() {
    let (server, cache) = (Server::replying([direct(b"abc")]), tempfile::tempdir().unwrap());
    for repo in ["", "../net", "a/b/c", "/net", "my net"] {
        assert_refused(
            hub(&server, cache.path()).fetch(repo, "file", &Silent),
            "not the name of a model",
        );
    }
}

#[test]
fn variables_have_the_python_clients_precedence() {
    let read = |set: &[(&str, &str)]| {
        Hub::from_variables(|name| {
            set.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned())
        })
        .unwrap()
    };
    let set = [("HF_HUB_CACHE", "/a"), ("HF_HOME", "/b"), ("XDG_CACHE_HOME", "/c")];
    assert_eq!(read(&set).cache, Path::new("/a"));
    assert_eq!(read(&set[1..]).cache, Path::new("/b/hub"));
    assert_eq!(read(&set[2..]).cache, Path::new("/c/huggingface/hub"));
    let home = dirs::home_dir().unwrap();
    assert_eq!(read(&[("HF_HOME", "")]).cache, home.join(".cache/huggingface/hub"));
    assert_eq!(read(&[("HF_HOME", "~/hf")]).cache, home.join("hf/hub"));

    let hub = read(&[
        ("HF_ENDPOINT", "https://a.invalid/"),
        ("HF_TOKEN", "secret\n"),
        ("HF_HUB_OFFLINE", "True"),
    ]);
    assert_eq!(
        (&*hub.endpoint, hub.token.as_deref(), hub.offline),
        ("https://a.invalid", Some("secret"), true)
    );
    assert!(!read(&[("HF_HUB_OFFLINE", "0")]).offline);
}

#[test]
fn without_an_answer_the_message_says_how_to_use_a_local_file() {
    let (silent, cache) = (Server::new(|_, _| {}), tempfile::tempdir().unwrap());
    assert_refused(fetch(&hub(&silent, cache.path())), "model.weights=FILE");
    assert!(files(cache.path()).is_empty());
}

#[test]
fn weights_that_were_damaged_in_the_cache_are_fetched_again_or_refused() {
    let (server, cache) = (Server::replying([direct(b"abc")]), tempfile::tempdir().unwrap());
    let path = fetch(&hub(&server, cache.path())).unwrap();
    fs::write(&path, b"a\0\0").unwrap();
    assert_refused(fetch(&Hub { offline: true, ..hub(&server, cache.path()) }), "damaged");
    assert_eq!(fs::read(fetch(&hub(&server, cache.path())).unwrap()).unwrap(), b"abc");
}
