use std::fs;
use std::path::PathBuf;

use super::*;
use crate::net::hub::Hub;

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
    let server = Server::replying([direct(b"abc")]);
    let cache = tempfile::tempdir().unwrap();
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
    let server = Server::replying([direct(b"abc"), direct(b"abd"), direct(b"abc")]);
    let cache = tempfile::tempdir().unwrap();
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
    let server = Server::replying([direct(b"abc")]);
    let cache = tempfile::tempdir().unwrap();
    for repo in ["", "../net", "a/b/c", "/net", "my net"] {
        assert_refused(
            hub(&server, cache.path()).fetch(repo, "file", &Silent),
            "not the name of a model",
        );
    }
}

#[test]
fn variables_have_the_python_clients_precedence() {
    let read = |set: &[(&str, &str)]| Hub::from_variables(variables(set)).unwrap();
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
    let silent = Server::new(|_, _| {});
    let cache = tempfile::tempdir().unwrap();
    assert_refused(fetch(&hub(&silent, cache.path())), "model.weights=FILE");
    assert!(files(cache.path()).is_empty());
}

#[test]
fn weights_that_were_damaged_in_the_cache_are_fetched_again_or_refused() {
    let server = Server::replying([direct(b"abc")]);
    let cache = tempfile::tempdir().unwrap();
    let path = fetch(&hub(&server, cache.path())).unwrap();
    fs::write(&path, b"a\0\0").unwrap();
    assert_refused(fetch(&Hub { offline: true, ..hub(&server, cache.path()) }), "damaged");
    assert_eq!(fs::read(fetch(&hub(&server, cache.path())).unwrap()).unwrap(), b"abc");
}

#[test]
fn a_rate_limit_suggests_a_token_to_those_without_one() {
    let server = Server::replying([reply(429, &[("RateLimit", "\"resolvers\";r=0;t=20")], b"")]);
    let cache = tempfile::tempdir().unwrap();
    for token in [None, Some("secret".to_owned())] {
        let hub = Hub { token, ..hub(&server, cache.path()) };
        let notes = Notes::default();
        let error = assert_refused(hub.fetch("owner/net", "file", &notes), "model.weights=FILE");
        for message in [error, notes.0.into_inner().unwrap()] {
            assert!(message.contains("a pause of 21 s"), "{message}");
            assert_eq!(message.contains("HF_TOKEN"), hub.token.is_none(), "{message}");
        }
    }
}

#[test]
fn without_locks_a_process_that_is_overtaken_leaves_the_cache_whole() {
    let server = Server::replying([direct(b"abc")]);
    let cache = tempfile::tempdir().unwrap();
    forbid_locks(cache.path());
    let hub = hub(&server, cache.path());
    let overtake = AtFinish(|| drop(fetch(&hub).unwrap()));
    let path = hub.fetch("owner/net", "model.safetensors", &overtake).unwrap();
    assert_eq!(server.requests().len(), 4);
    assert_eq!(fs::read(path).unwrap(), b"abc");
    assert_eq!(files(cache.path()).len(), 3);
}

#[test]
fn a_cache_that_takes_no_reference_still_serves_its_file() {
    let server = Server::replying([direct(b"abc")]);
    let cache = tempfile::tempdir().unwrap();
    let hub = hub(&server, cache.path());
    let path = fetch(&hub).unwrap();
    // A file in the folder's place stops the superuser too, whom no rights would.
    let references = cache.path().join("models--owner--net/refs");
    fs::remove_dir_all(&references).unwrap();
    fs::write(references, "").unwrap();

    let notes = Notes::default();
    assert_eq!(hub.fetch("owner/net", "model.safetensors", &notes).unwrap(), path);
    assert!(notes.0.lock().unwrap().contains("will ask the hub again"));
    assert!(server.requests()[2..].iter().all(|head| head.starts_with("head ")));
}

#[test]
#[cfg(unix)]
fn other_users_can_read_the_weights_and_take_the_lock() {
    use std::os::unix::fs::PermissionsExt;

    let server = Server::replying([direct(b"abc")]);
    let cache = tempfile::tempdir().unwrap();
    let mode = |path: &Path| cache.path().join(path).metadata().unwrap().permissions().mode();
    fs::write(cache.path().join("usual"), "").unwrap();

    let weights = fetch(&hub(&server, cache.path())).unwrap();
    assert_eq!(mode(&weights), mode("usual".as_ref()));
    assert_eq!(mode("models--owner--net/refs/main".as_ref()), mode("usual".as_ref()));
    assert_eq!(mode(format!(".locks/models--owner--net/{CHECKSUM}.lock").as_ref()) & 0o777, 0o664);
}

/// Python's client may keep one copy for all models, and make each model's blob a link to it.
#[test]
#[cfg(unix)]
fn a_blob_that_models_share_is_used_and_never_written_to() {
    let server = Server::replying([direct(b"abc")]);
    let cache = tempfile::tempdir().unwrap();
    let hub = hub(&server, cache.path());
    let blob = fetch(&hub).unwrap().canonicalize().unwrap();
    let shared = cache.path().join("f".repeat(64));
    fs::rename(&blob, &shared).unwrap();
    std::os::unix::fs::symlink(&shared, &blob).unwrap();
    fetch(&hub).unwrap();
    assert_eq!(server.requests().len(), 2);

    fs::write(&shared, "abd").unwrap();
    assert_eq!(fs::read(fetch(&hub).unwrap()).unwrap(), b"abc");
    assert_eq!(fs::read(shared).unwrap(), b"abd");
}
