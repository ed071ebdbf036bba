//! Files from the Hugging Face hub, in the cache that its Python client uses:
//!
//! ```text
//! models--OWNER--NAME/refs/main               the commit
//!                     snapshots/COMMIT/FILE   a link to the blob
//!                     blobs/ETAG              the bytes
//! ```

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use sha2::{Digest, Sha256};
use ureq::http::HeaderMap;

use super::http::{self, Client, Destination, Refusal, Request};
use super::{create_folder, lock};
use crate::progress::Progress;

const ENDPOINT: &str = "https://huggingface.co";
const BRANCH: &str = "main";
/// ResNet-152 is 0.24 GB.
const MAX_BYTES: u64 = 5_000_000_000;

/// The path of `file` from the model `repo`. Once it is cached, this never uses the network.
pub fn fetch(repo: &str, file: &str, progress: &dyn Progress) -> Result<PathBuf> {
    Hub::from_variables(|name| std::env::var(name).ok())?.fetch(repo, file, progress)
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
        let mut client = Client::from_env();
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
        self.cached_or_downloaded(&url, repo, file, progress).map_err(|error| {
            let hint = match error.downcast_ref().map(|Refusal(status)| status.as_u16()) {
                Some(401 | 403) => " (the name is misspelt, or the model needs a valid HF_TOKEN)",
                Some(404) => " (there is no such model, or it lacks this file)",
                _ => "",
            };
            anyhow!(
                "cannot get the weights {repo}: {error:#}{hint}\n\
                 to use a local file, download {} elsewhere and pass --set model.weights=FILE",
                http::public(&url)
            )
        })
    }

    fn cached_or_downloaded(
        &self,
        url: &str,
        repo: &str,
        file: &str,
        progress: &dyn Progress,
    ) -> Result<PathBuf> {
        let name = format!("models--{}", repo.replace('/', "--"));
        let model = ModelCache(self.cache.join(&name));
        if let Some(path) = model.find(file) {
            if model.is_intact(&path) {
                return Ok(path);
            }
            let damage = format!("{} is damaged: it does not match its checksum", path.display());
            ensure!(!self.offline, "{damage}, and HF_HUB_OFFLINE forbids downloading it again");
            progress.note(&format!("warning: {damage}; downloading it again"));
        }
        if self.offline {
            bail!("HF_HUB_OFFLINE is set, and they are not in {}", self.cache.display());
        }
        let request = Request { url, name: repo, token: self.token.as_deref() };
        let headers =
            self.client.head(&request, |headers| Version::read(headers).is_some(), progress)?;
        let version = Version::read(&headers).context(
            "the answer names no commit or checksum, so it is not the hub's: \
             check HF_ENDPOINT, and whether this network asks for a login",
        )?;

        // Python's client takes the same lock.
        let _lock = lock(&self.cache.join(".locks").join(name), version.etag, progress)?;
        let blob = model.0.join("blobs").join(version.etag);
        let snapshot = model.snapshot(version.commit, file);
        let is_whole =
            |path: &Path| File::open(path).is_ok_and(|bytes| version.verify(&bytes).is_ok());
        if !is_whole(&snapshot) {
            // It would stand in the way of a new link. There may be none.
            fs::remove_file(&snapshot).ok();
        }
        if !snapshot.is_file() && !is_whole(&blob) {
            let verify = &|bytes: &File| version.verify(bytes);
            let destination = Destination { folder: &self.cache, max_bytes: MAX_BYTES, verify };
            model.write(
                &blob,
                self.client.download(&request, &destination, progress)?,
                &version,
            )?;
        }
        model.publish(file, &blob, &version)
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

    /// Whether a snapshot's file still has the checksum that names its blob. A copy that another
    /// program put there in place of a link has none to check.
    fn is_intact(&self, path: &Path) -> bool {
        let linked =
            fs::read_link(path).ok().and_then(|blob| Some(blob.file_name()?.to_str()?.to_owned()));
        let etag = linked.or_else(|| fs::read_to_string(etag_file(path)).ok());
        etag.is_none_or(|etag| {
            File::open(path).and_then(|bytes| matches(&bytes, &etag)).unwrap_or(false)
        })
    }

    fn reference(&self) -> PathBuf {
        self.0.join("refs").join(BRANCH)
    }

    fn snapshot(&self, commit: &str, file: &str) -> PathBuf {
        self.0.join("snapshots").join(commit).join(file)
    }

    /// Makes `blob` the file that [`Self::find`] gives.
    fn publish(&self, file: &str, blob: &Path, version: &Version) -> Result<PathBuf> {
        let path = self.snapshot(version.commit, file);
        create_folder(&path.with_file_name(""))?;
        if link(&Path::new("../../blobs").join(version.etag), &path).is_err() && !path.is_file() {
            // Without links, as on Windows, the file itself goes into the snapshot.
            fs::rename(blob, &path).with_context(|| format!("cannot write {}", path.display()))?;
            self.write(&etag_file(&path), version.etag.as_bytes(), version)?;
        }
        self.write(&self.reference(), version.commit.as_bytes(), version)?;
        Ok(path)
    }

    /// Atomically. The staging name is fixed, so the next download replaces what a crash left.
    fn write(&self, path: &Path, mut bytes: impl Read, version: &Version) -> Result<()> {
        create_folder(&path.with_file_name(""))?;
        let staging = self.0.join(format!("{}.incomplete", version.etag));
        let written = File::create(&staging).and_then(|mut file| {
            io::copy(&mut bytes, &mut file)?;
            file.sync_all()?;
            drop(file);
            fs::rename(&staging, path)
        });
        if written.is_err() {
            fs::remove_file(&staging).ok();
        }
        written.with_context(|| format!("cannot write {}", path.display()))
    }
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
