//! Files from the Hugging Face hub, in the cache that its Python client uses:
//!
//! ```text
//! models--OWNER--NAME/refs/main               the commit
//!                     snapshots/COMMIT/FILE   a link to the blob
//!                     blobs/ETAG              the bytes
//! ```
//!
//! The `hf-hub` crate does not serve, as of its version 1.0. It ignores the hub's `RateLimit`
//! header, fails on a file system without locks or on another user's lock file, and does not check
//! a cached file's SHA-256. It would also add over a hundred crates to the build, with an
//! asynchronous runtime, while data archives would still need the download routine beside this file.

use std::fs::{self, File};
use std::io::ErrorKind::{PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use ureq::http::{HeaderMap, StatusCode};

use super::http::{self, Client, Request};
use super::transfer::Destination;
use super::{INCOMPLETE, create_folder, lock, variable};
use crate::progress::Progress;

const ENDPOINT: &str = "https://huggingface.co";
const BRANCH: &str = "main";
/// DINOv2-large is 1.2 GB.
const MAX_BYTES: u64 = 5_000_000_000;

/// The path of `file` from the model `repo`. Once it is cached, this never uses the network.
pub fn fetch(repo: &str, file: &str, progress: &dyn Progress) -> Result<PathBuf> {
    Hub::from_variables(variable)?.fetch(repo, file, progress)
}

pub(super) struct Hub {
    pub cache: PathBuf,
    pub endpoint: String,
    pub token: Option<String>,
    pub offline: bool,
    pub client: Client,
}

impl Hub {
    /// Reads the environment through `variable`, with the Python client's names and precedence.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let text = |name| Some(variable(name)?.trim().to_owned()).filter(|value| !value.is_empty());
        let folder = |name| expand_home(text(name)?.as_ref());
        let cache = folder("HF_HUB_CACHE")
            .or_else(|| folder("HUGGINGFACE_HUB_CACHE"))
            .or_else(|| Some(folder("HF_HOME")?.join("hub")))
            .or_else(|| Some(folder("XDG_CACHE_HOME")?.join("huggingface/hub")))
            .or_else(|| Some(dirs::home_dir()?.join(".cache/huggingface/hub")))
            .context("there is no home folder to keep weights in: set HF_HOME")?;
        let mut client = Client::from_variables(&variable);
        let seconds = text("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|text| text.parse::<u32>().ok());
        if let Some(seconds @ 1..) = seconds {
            client.timeout = Duration::from_secs(seconds.into());
        }
        Ok(Self {
            cache,
            endpoint: text("HF_ENDPOINT")
                .as_deref()
                .unwrap_or(ENDPOINT)
                .trim_end_matches('/')
                .to_owned(),
            token: text("HF_TOKEN"),
            offline: text("HF_HUB_OFFLINE").is_some_and(|value| {
                matches!(&*value.to_ascii_lowercase(), "1" | "on" | "yes" | "true")
            }),
            client,
        })
    }

    pub fn fetch(&self, repo: &str, file: &str, progress: &dyn Progress) -> Result<PathBuf> {
        ensure!(
            repo.split('/').count() <= 2 && repo.split('/').chain([file]).all(is_plain_name),
            "{repo:?} is not the name of a model on the hub, such as \"timm/resnet18.tv_in1k\""
        );
        let url = format!("{}/{repo}/resolve/{BRANCH}/{file}", self.endpoint);
        let advice = &|status| self.advice(status);
        let request = Request { url: &url, name: repo, token: self.token.as_deref(), advice };
        self.cached_or_downloaded(&request, repo, file, progress).map_err(|error| {
            let hint = match error.downcast_ref().map(io::Error::kind) {
                Some(PermissionDenied | ReadOnlyFilesystem | StorageFull | QuotaExceeded) => {
                    " (set HF_HUB_CACHE to a folder that you can write to)".into()
                }
                _ => request.hint(&error),
            };
            anyhow!(
                "cannot get the weights {repo}: {error:#}{hint}\n\
                 to use a local file, download {} elsewhere and pass --set model.weights=FILE",
                http::public(&url)
            )
        })
    }

    fn advice(&self, status: StatusCode) -> Option<&'static str> {
        Some(match (status.as_u16(), &self.token) {
            (401 | 403, None) => "the name is misspelt, or the model needs a token in HF_TOKEN",
            (401 | 403, Some(_)) => "the name is misspelt, or HF_TOKEN is not valid for this model",
            (404, _) => "there is no such model, or it lacks this file",
            (429, None) => {
                "everyone on your network shares one limit: for your own, set HF_TOKEN to a free \
                 token from https://huggingface.co/settings/tokens"
            }
            _ => return None,
        })
    }

    fn cached_or_downloaded(
        &self,
        request: &Request,
        repo: &str,
        file: &str,
        progress: &dyn Progress,
    ) -> Result<PathBuf> {
        let name = format!("models--{}", repo.replace('/', "--"));
        let model = ModelCache(self.cache.join(&name));
        if let Some(path) = model.find(file) {
            let Err(fault) = check_snapshot(&path) else { return Ok(path) };
            ensure!(!self.offline, "{fault:#}, and HF_HUB_OFFLINE forbids downloading it again");
            progress.note(&format!("warning: {fault:#}; downloading it again"));
        }
        if self.offline {
            bail!("HF_HUB_OFFLINE is set, and they are not in {}", self.cache.display());
        }
        let headers =
            self.client.head(request, |headers| Version::read(headers).is_some(), progress)?;
        let version = Version::read(&headers).context(
            "the answer names no commit or checksum, so it is not the hub's: \
             check HF_ENDPOINT, and whether this network asks for a login",
        )?;

        // Python's client takes the same lock.
        let _lock = lock(&self.cache.join(".locks").join(name), version.etag, progress);
        let snapshot = model.snapshot(version.commit, file);
        if !version.is_at(&snapshot) {
            let blob = model.0.join("blobs").join(version.etag);
            if !version.is_at(&blob) {
                let verify = &|bytes: &File| version.verify(bytes);
                let destination = Destination { folder: &self.cache, max_bytes: MAX_BYTES, verify };
                model.write(&blob, self.client.download(request, &destination, progress)?)?;
            }
            model.publish(&blob, &snapshot, &version)?;
        }
        // A cache that is read-only, or another user's, may hold the file and yet take no reference.
        if let Err(error) = model.write(&model.reference(), version.commit.as_bytes()) {
            progress.note(&format!("warning: {error:#}; the next run will ask the hub again"));
        }
        Ok(snapshot)
    }
}

/// What the hub says of a file, in its answer to a HEAD request.
struct Version<'a> {
    commit: &'a str,
    /// The SHA-256 of a large file, as all weights are, or the Git hash of a small one.
    etag: &'a str,
    length: Option<u64>,
}

impl<'a> Version<'a> {
    /// A redirect to the storage has headers for the file that it links to.
    fn read(headers: &'a HeaderMap) -> Option<Self> {
        let header = |name| http::text(headers, name);
        let own = |name| header(name).filter(|_| header("location").is_none());
        let commit = header("x-repo-commit")?;
        let etag = header("x-linked-etag").or(own("etag"))?;
        let etag = etag.trim_start_matches("W/").trim_matches('"');
        let length =
            header("x-linked-size").or(own("content-length")).and_then(|text| text.parse().ok());
        (is_plain_name(commit) && is_plain_name(etag)).then_some(Self { commit, etag, length })
    }

    fn is_at(&self, path: &Path) -> bool {
        File::open(path).is_ok_and(|bytes| self.verify(&bytes).is_ok())
    }

    fn verify(&self, bytes: &File) -> Result<()> {
        let arrived = bytes.metadata()?.len();
        if let Some(length) = self.length {
            ensure!(arrived == length, "{arrived} bytes arrived instead of {length}");
        }
        ensure!(matches(bytes, self.etag)?, "the bytes that arrived do not match their checksum");
        Ok(())
    }
}

/// One model's folder in the cache.
struct ModelCache(PathBuf);

impl ModelCache {
    fn find(&self, file: &str) -> Option<PathBuf> {
        let commit = fs::read_to_string(self.reference()).ok()?;
        Some(self.snapshot(commit.trim(), file)).filter(|path| path.is_file())
    }

    fn reference(&self) -> PathBuf {
        self.0.join("refs").join(BRANCH)
    }

    fn snapshot(&self, commit: &str, file: &str) -> PathBuf {
        self.0.join("snapshots").join(commit).join(file)
    }

    /// Makes `blob` the file at `snapshot`, in place of whatever is there.
    fn publish(&self, blob: &Path, snapshot: &Path, version: &Version) -> Result<()> {
        create_folder(&snapshot.with_file_name(""))?;
        let unwritable = || format!("cannot write {}", snapshot.display());
        let target = Path::new("../../blobs").join(version.etag);
        if let Ok(staging) = self.stage(|path| link(&target, path)) {
            return fs::rename(&staging, snapshot).with_context(unwritable);
        }
        // Without links, as on Windows, the file itself goes into the snapshot. Another process may
        // just have moved it there.
        if let Err(error) = fs::rename(blob, snapshot)
            && !version.is_at(snapshot)
        {
            return Err(error).with_context(unwritable);
        }
        self.write(&etag_file(snapshot), version.etag.as_bytes())
    }

    /// No reader ever sees a part of the file.
    fn write(&self, path: &Path, mut bytes: impl Read) -> Result<()> {
        create_folder(&path.with_file_name(""))?;
        // Unlike tempfile's own files, this one has the user's usual rights, so others can read it.
        let written = self.stage(|path| File::create_new(path)).and_then(|mut staging| {
            io::copy(&mut bytes, staging.as_file_mut())?;
            staging.as_file().sync_all()?;
            fs::rename(staging.into_temp_path(), path)
        });
        written.with_context(|| format!("cannot write {}", path.display()))
    }

    /// Has `make` create something under a name that no other process uses.
    fn stage<T>(&self, make: impl FnMut(&Path) -> io::Result<T>) -> io::Result<NamedTempFile<T>> {
        tempfile::Builder::new().prefix("").suffix(INCOMPLETE).make_in(&self.0, make)
    }
}

/// Holds a snapshot's file to the checksum that names its blob. A copy that another program put
/// there in place of a link has none to check.
fn check_snapshot(path: &Path) -> Result<()> {
    let unreadable = || format!("cannot read {}", path.display());
    let bytes = File::open(path).with_context(unreadable)?;
    let linked =
        fs::read_link(path).ok().and_then(|blob| Some(blob.file_name()?.to_str()?.to_owned()));
    if let Some(etag) = linked.or_else(|| fs::read_to_string(etag_file(path)).ok()) {
        let is_intact = matches(&bytes, &etag).with_context(unreadable)?;
        ensure!(is_intact, "{} is damaged: it does not match its checksum", path.display());
    }
    Ok(())
}

#[cfg(unix)]
fn link(target: &Path, path: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, path)
}

#[cfg(not(unix))]
fn link(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Where the checksum of a snapshot's file is kept if no link names it.
fn etag_file(path: &Path) -> PathBuf {
    path.with_added_extension("etag")
}

/// Only a large file's tag is its SHA-256.
fn matches(bytes: &File, etag: &str) -> io::Result<bool> {
    Ok(etag.len() != 64 || sha256(bytes)?.eq_ignore_ascii_case(etag))
}

fn sha256(bytes: impl Read) -> io::Result<String> {
    let mut reader = BufReader::with_capacity(1 << 17, bytes);
    let mut hasher = Sha256::new();
    while let chunk @ [_, ..] = reader.fill_buf()? {
        hasher.update(chunk);
        let count = chunk.len();
        reader.consume(count);
    }
    Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
}

/// Safe as one part of a path or an address.
fn is_plain_name(name: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    !name.is_empty() && !name.starts_with('.') && name.chars().all(plain)
}

fn expand_home(path: &Path) -> Option<PathBuf> {
    match path.strip_prefix("~") {
        Ok(rest) => Some(dirs::home_dir()?.join(rest)),
        Err(_) => Some(path.to_owned()),
    }
}
