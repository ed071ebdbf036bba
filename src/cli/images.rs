//! The images that a command is given: files, folders and lines of stdin, a batch at a time.

use std::io::{self, BufRead, BufReader, Stdin};
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, ensure};
use onecycle::data::search_images;
use onecycle::experiment::Shard;
use onecycle::progress::Progress;
use onecycle::run::{RUNS, Run};

use super::terminal::Terminal;
use super::usage::Usage;

const STDIN: &str = "-";

#[derive(clap::Args)]
pub struct ImageArgs {
    /// Images, or folders to search for them. With -, a path on each line of stdin. A run's
    /// folder or a model file before them stands for --run
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Take only every Nth image, beginning with the Ith
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
}

impl ImageArgs {
    /// Takes a run or a model file off the front of the paths.
    pub fn take_model(&mut self) -> Result<Option<PathBuf>> {
        let first = &self.paths[0];
        let is_model = first.extension().is_some_and(|extension| extension == "safetensors");
        // A mistyped run must not leave the newest one to answer in its place.
        let is_lost_run = first.starts_with(RUNS) && !first.exists();
        let may_be_runs = self.paths.len() > 1 && (is_lost_run || holds_only_runs(first));
        if !is_model && !may_be_runs && Run::open(first).is_err() {
            return Ok(None);
        }
        ensure!(
            self.paths.len() > 1,
            Usage(format!("name the images too, after the model {}", first.display()))
        );
        Ok(Some(self.paths.remove(0)))
    }

    /// The search leaves out `outputs`, the canonical paths of the folders that are written to.
    pub fn open<'a>(&'a self, outputs: Vec<PathBuf>, terminal: &'a Terminal) -> Result<Images<'a>> {
        for path in &self.paths {
            ensure!(
                !path.canonicalize().is_ok_and(|folder| outputs.contains(&folder)),
                "{} is searched for images, so the results need another folder, which may lie in it",
                path.display()
            );
        }
        Ok(Images {
            args: self,
            terminal,
            outputs,
            arguments: self.paths.iter(),
            stdin: None,
            search: Box::new(std::iter::empty()),
            found: 0,
            answered: 0,
            failed: 0,
        })
    }
}

/// Whether `folder` has runs in it and no other folder, as a folder of folds does.
fn holds_only_runs(folder: &Path) -> bool {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut folders =
        entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).peekable();
    folders.peek().is_some() && folders.all(|folder| Run::open(&folder.path()).is_ok())
}

/// Hands out the images, and keeps count of what became of them.
pub struct Images<'a> {
    args: &'a ImageArgs,
    terminal: &'a Terminal,
    outputs: Vec<PathBuf>,
    arguments: std::slice::Iter<'a, PathBuf>,
    /// While it is being read.
    stdin: Option<BufReader<Stdin>>,
    /// Of the latest path.
    search: Box<dyn Iterator<Item = Result<PathBuf>>>,
    /// Counts the images of other shards too.
    found: usize,
    answered: usize,
    failed: usize,
}

impl Images<'_> {
    /// Lets `answer` work on up to `size` more images, and gives those that it has an answer for.
    /// The others are named on stderr. `None` at the end.
    pub fn answer_batch<T>(
        &mut self,
        size: usize,
        answer: impl FnOnce(&[PathBuf]) -> Result<Vec<Result<T>>>,
    ) -> Result<Option<Vec<(PathBuf, T)>>> {
        let paths = self.batch(size)?;
        if paths.is_empty() {
            return Ok(None);
        }
        let answers = answer(&paths)?;
        self.terminal.advance(paths.len() as u64);
        let mut answered = Vec::new();
        for (path, answer) in paths.into_iter().zip(answers) {
            match answer {
                Ok(answer) => answered.push((path, answer)),
                Err(error) => self.fail(&error),
            }
        }
        self.answered += answered.len();
        Ok(Some(answered))
    }

    /// Fails if there was no image for any shard, or if none of this one's had an answer.
    pub fn require_any(&self) -> Result<()> {
        if self.answered > 0 { Ok(()) } else { self.finish() }
    }

    /// Fails if there was no image for any shard, or if any file had no answer.
    pub fn finish(&self) -> Result<()> {
        let Self { answered, failed, .. } = self;
        ensure!(*failed == 0, "{failed} of {} files have no answer", answered + failed);
        let first = &self.args.paths[0];
        let place = if first == Path::new(STDIN) { Path::new("stdin") } else { first };
        ensure!(self.found > 0, "found no image in {}", place.display());
        Ok(())
    }

    /// A batch ends early where stdin has nothing more yet, since its writer may await the answers.
    fn batch(&mut self, size: usize) -> Result<Vec<PathBuf>> {
        let mut batch = Vec::new();
        while batch.len() < size {
            match self.search.next() {
                Some(Ok(path)) => {
                    self.found += 1;
                    if self.args.shard.is_none_or(|shard| shard.takes(self.found)) {
                        batch.push(path);
                    }
                }
                Some(Err(error)) => self.fail(&error),
                None => {
                    let would_wait =
                        self.stdin.as_ref().is_some_and(|stdin| !stdin.buffer().contains(&b'\n'));
                    if (would_wait && !batch.is_empty()) || !self.advance()? {
                        break;
                    }
                }
            }
        }
        Ok(batch)
    }

    /// Takes one line of stdin or one argument. False if neither is left.
    fn advance(&mut self) -> Result<bool> {
        let path = match &mut self.stdin {
            Some(stdin) => {
                let mut line = Vec::new();
                if stdin.read_until(b'\n', &mut line).context("cannot read stdin")? == 0 {
                    self.stdin = None;
                }
                path_on(&line)
            }
            None => match self.arguments.next() {
                Some(path) if path == Path::new(STDIN) => {
                    self.stdin = Some(BufReader::new(io::stdin()));
                    None
                }
                Some(path) => Some(path.clone()),
                None => return Ok(false),
            },
        };
        if let Some(path) = path {
            self.search = Box::new(search_images(&path, self.outputs.clone()));
        }
        Ok(true)
    }

    fn fail(&mut self, error: &Error) {
        self.terminal.note(&format!("error: {error:#}"));
        self.failed += 1;
    }
}

/// `None` for an empty line. Lists from Windows have a byte order mark and carriage returns.
fn path_on(line: &[u8]) -> Option<PathBuf> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    #[cfg(unix)]
    let path = <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(line);
    #[cfg(not(unix))]
    let path = String::from_utf8_lossy(line).into_owned();
    (!line.is_empty()).then(|| path.into())
}
