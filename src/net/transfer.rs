//! A download's bytes on their way to disk, over as many attempts as that takes.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use indicatif::DecimalBytes;
use ureq::Body;
use ureq::http::{HeaderMap, HeaderName, Response, StatusCode, header};

use super::create_folder;
use super::http::text;
use super::retry::Failure;
use crate::progress::{Progress, Unit};

/// Where a download goes, and what it must satisfy.
pub struct Destination<'a> {
    /// A folder on the disk that should hold the bytes.
    pub folder: &'a Path,
    pub max_bytes: u64,
    /// An error here means that the bytes were damaged on the way, and are worth another attempt.
    pub verify: &'a dyn Fn(&File) -> Result<()>,
}

impl Destination<'_> {
    fn check_length(&self, length: u64) -> Result<()> {
        let limit = DecimalBytes(self.max_bytes);
        ensure!(length <= self.max_bytes, "it is larger than the limit of {limit}");
        Ok(())
    }

    fn unwritable(&self) -> String {
        format!("cannot write to {}", self.folder.display())
    }
}

pub struct Transfer<'a> {
    destination: &'a Destination<'a>,
    /// It has no name, so that not even a killed process leaves it behind.
    file: File,
    length: u64,
    /// Without it, the next attempt starts from the first byte.
    source: Option<Source>,
}

/// What tells the file on the server from a later version, whose bytes must not be joined to it.
struct Source {
    etag: String,
    length: u64,
}

impl<'a> Transfer<'a> {
    pub fn new(destination: &'a Destination) -> Result<Self> {
        create_folder(destination.folder)?;
        let file =
            tempfile::tempfile_in(destination.folder).with_context(|| destination.unwritable())?;
        Ok(Self { destination, file, length: 0, source: None })
    }

    /// The headers that ask for the rest of the file.
    pub fn range(&self) -> Vec<(HeaderName, String)> {
        let Some(source) = &self.source else { return Vec::new() };
        vec![
            (header::RANGE, format!("bytes={}-", self.length)),
            (header::IF_RANGE, source.etag.clone()),
        ]
    }

    /// Takes the whole file or the rest of it, whichever `response` holds.
    pub fn receive(
        &mut self,
        response: Response<Body>,
        name: &str,
        progress: &dyn Progress,
    ) -> Result<(), Failure> {
        let is_rest = response.status() == StatusCode::PARTIAL_CONTENT;
        if !is_rest {
            self.restart(&response)?;
        } else if !self.is_continued_by(response.headers()) {
            return Err(self.discard(anyhow!("the server sent the wrong part of the file")));
        }
        let kept = self.length;
        let total = response.body().content_length().map(|rest| rest.saturating_add(kept));
        self.destination.check_length(total.unwrap_or(0))?;

        progress.start(&format!("downloading {name}"), total, Unit::Bytes);
        progress.advance(kept);
        let appended = self.append(response.into_body(), progress);
        progress.finish();
        match appended {
            Err(Failure::Passing(error)) if is_rest && self.length > kept => {
                Err(Failure::AfterProgress(error))
            }
            Err(failure) => Err(failure),
            Ok(()) => (self.destination.verify)(self.rewound()?).map_err(|it| self.discard(it)),
        }
    }

    pub fn finish(mut self) -> Result<File> {
        self.rewound()?;
        Ok(self.file)
    }

    fn restart(&mut self, response: &Response<Body>) -> Result<()> {
        self.rewound()?.set_len(0).with_context(|| self.destination.unwritable())?;
        self.length = 0;
        // A weak tag does not promise the same bytes.
        let etag = text(response.headers(), "etag").filter(|etag| !etag.starts_with("W/"));
        let known = etag.zip(response.body().content_length());
        self.source = known.map(|(etag, length)| Source { etag: etag.to_owned(), length });
        Ok(())
    }

    fn is_continued_by(&self, headers: &HeaderMap) -> bool {
        self.source.as_ref().is_some_and(|Source { etag, length }| {
            let rest = format!("bytes {}-{}/{length}", self.length, length.saturating_sub(1));
            text(headers, "content-range") == Some(&rest)
                && text(headers, "etag").is_none_or(|other| other == etag)
        })
    }

    /// Makes the next attempt start from the first byte.
    fn discard(&mut self, cause: anyhow::Error) -> Failure {
        self.source = None;
        Failure::Passing(cause)
    }

    /// Reading fails on a body that is shorter than announced.
    fn append(&mut self, body: Body, progress: &dyn Progress) -> Result<(), Failure> {
        let mut reader = body.into_reader();
        let mut buffer = vec![0; 1 << 17];
        while let count @ 1.. = reader.read(&mut buffer).map_err(ureq::Error::from)? {
            self.length += count as u64;
            self.destination.check_length(self.length)?;
            self.file.write_all(&buffer[..count]).with_context(|| self.destination.unwritable())?;
            progress.advance(count as u64);
        }
        Ok(())
    }

    fn rewound(&mut self) -> Result<&File> {
        self.file.rewind().with_context(|| self.destination.unwritable())?;
        Ok(&self.file)
    }
}
