//! Decoded images, kept in memory as far as a budget allows and read again beyond it.
//!
//! What is kept is exactly what reading the file would give, so the budget changes no pixel.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, anyhow, ensure};
use rayon::prelude::*;

use super::decode::{Contrast, ImageInfo, SKETCH_SOURCE, decode};
use super::geometry::View;
use super::inspection::Inspection;
use super::likeness::Fingerprint;
use super::picture::Picture;
use super::range::Range;
use super::stamp::Stamp;
use super::transform::{Pass, Transforms};
use crate::cache::Database;
use crate::memory::Memory;
use crate::progress::{Progress, Unit};
use crate::size::Size;

/// What the decoding pass should hold on to. It decides how often a file is read, and no more.
#[derive(Clone, Default)]
pub struct Keep {
    transforms: Option<Transforms>,
    /// The memory for kept pixels, in bytes.
    budget: usize,
    /// The part of the budget that is only for files that are slow to decode.
    reserved: usize,
    validating: Vec<usize>,
    all_validating: bool,
    earlier: Option<Arc<ImageStore>>,
    database: Option<Arc<Database>>,
}

impl Keep {
    /// Only checks the images.
    pub fn nothing() -> Keep {
        Keep::default()
    }

    /// Names the images that are expected to validate, which take less memory. Each wrong guess
    /// costs one more decoding.
    pub fn validating(mut self, items: &[usize]) -> Keep {
        self.validating = items.to_vec();
        self.validating.sort_unstable();
        self
    }

    /// Says whether every image is first wanted as validation shows it, as a probe wants it.
    pub fn all_validating(self, all_validating: bool) -> Keep {
        Keep { all_validating, ..self }
    }

    /// Suits a run that wants most images' pixels only once. Keeping those of a JPEG would then
    /// save nothing, since its sketch is decoded apart from them.
    pub fn sparingly(self) -> Keep {
        /// This is enough for a small data set, which each of its folds reads again.
        const ORDINARY_BYTES: usize = 64_000_000;
        Keep { reserved: self.budget.saturating_sub(ORDINARY_BYTES), ..self }
    }

    /// Offers the images of an earlier run, which serve again if they are the same files.
    pub fn reusing(self, earlier: Option<Arc<ImageStore>>) -> Keep {
        Keep { earlier, ..self }
    }

    /// Files that `database` knows are not decoded until their pixels are wanted.
    pub fn remembering(self, database: Option<Database>) -> Keep {
        Keep { database: database.map(Arc::new), ..self }
    }

    fn pass(&self, item: usize) -> Pass {
        match self.all_validating || self.validating.binary_search(&item).is_ok() {
            true => Pass::Valid,
            false => Pass::Train { epoch: 0 },
        }
    }

    /// Decodes a file, and leaves its pixels in `slot` if they are wanted and there is `room`.
    fn inspect(
        &self,
        item: usize,
        path: &Path,
        slot: &Slot,
        room: &AtomicUsize,
    ) -> Result<Inspection> {
        /// A picture of more pixels takes longer to decode than a network takes to read it.
        const LARGE: usize = 1_000_000;
        let pass = self.pass(item);
        let has_room = room.load(Relaxed) > self.reserved;
        let transforms = self.transforms.as_ref();
        let needed = |source| {
            transforms
                .filter(|_| has_room)
                .map_or(SKETCH_SOURCE, |it| it.size_to_decode(source, pass))
        };
        let decoded = decode(path, Contrast::Own, needed)?;
        let size = decoded.info.size();
        let is_slow = decoded.picture.size() == size && size.area() > LARGE;
        let is_wanted = has_room || (is_slow && room.load(Relaxed) > 0);
        // The range for a deep image is known only once all are read.
        if let Some(transforms) = transforms.filter(|_| is_wanted && decoded.info.levels.is_none())
        {
            let picture = transforms.prepare(&decoded.picture, size, pass)?;
            offer(slot, Form::of(&decoded.info, transforms, pass), Arc::new(picture), room);
        }
        Inspection::of(path, decoded)
    }
}

impl Transforms {
    /// Keeps what these transforms need.
    pub fn keep(&self) -> Keep {
        let asked = self.images.cache_mb.map(|mb| mb.saturating_mul(1_000_000));
        Keep {
            transforms: Some(self.clone()),
            budget: usize::try_from(asked.unwrap_or_else(default_budget)).unwrap_or(usize::MAX),
            ..Keep::default()
        }
    }
}

/// An eighth of the machine's or the container's memory, and at most 1 GB.
fn default_budget() -> u64 {
    (Memory::now().total / 8).min(1_000_000_000)
}

/// The images of a dataset, by the index of their item.
pub struct ImageStore {
    entries: Vec<Entry>,
    /// The memory for kept pixels, in bytes.
    budget: usize,
    /// The part of the budget that is only for files that are slow to decode.
    reserved: usize,
    /// What is left of the budget.
    room: AtomicUsize,
}

struct Entry {
    path: PathBuf,
    stamp: Option<Stamp>,
    /// What reading the file found, or why it failed.
    found: Result<Inspection, String>,
    kept: Slot,
}

/// An image is kept in one form at a time: the last that was asked for.
type Slot = Mutex<Option<(Form, Arc<Picture>)>>;

#[derive(PartialEq)]
struct Form {
    size: Size,
    /// Only a validation sample has a view. For training, the whole image is kept, shrunk.
    view: Option<View>,
    /// Only a deep image has a range.
    range: Option<Range>,
}

impl Form {
    fn of(info: &ImageInfo, transforms: &Transforms, pass: Pass) -> Form {
        let (size, view) = match pass {
            Pass::Train { .. } => (transforms.working_size(info.size()), None),
            Pass::Valid => (transforms.images.size, Some(transforms.valid_view(info.size()))),
        };
        Form { size, view, range: info.levels.and(transforms.images.range) }
    }
}

impl ImageStore {
    /// Returns the store that `keep` offers if it fits, and otherwise a new one.
    pub(super) fn share(paths: Vec<PathBuf>, mut keep: Keep, progress: &dyn Progress) -> Arc<Self> {
        let fits = |store: &Arc<Self>| {
            (store.budget, store.reserved) == (keep.budget, keep.reserved)
                && store.entries.iter().map(|entry| &entry.path).eq(&paths)
        };
        let earlier = keep.earlier.take().filter(fits);
        earlier.unwrap_or_else(|| Arc::new(Self::load(paths, keep, progress)))
    }

    /// Inspects every file, in parallel. One that cannot be read keeps its index and its cause.
    pub fn load(paths: Vec<PathBuf>, keep: Keep, progress: &dyn Progress) -> ImageStore {
        /// One transaction records this many files.
        const CHUNK: usize = 512;
        progress.start("reading images", Some(paths.len() as u64), Unit::Images);
        let room = AtomicUsize::new(keep.budget);
        let mut entries = Vec::with_capacity(paths.len());
        for paths in paths.chunks(CHUNK) {
            let stamps: Vec<_> = paths.par_iter().map(|path| Stamp::of(path)).collect();
            let slots: Vec<_> = paths.iter().map(|_| Slot::default()).collect();
            let first = entries.len();
            let decoded = AtomicUsize::new(0);
            let found = Inspection::recall_or(keep.database.as_deref(), &stamps, |file| {
                decoded.fetch_add(1, Relaxed);
                progress.advance(1);
                keep.inspect(first + file, &paths[file], &slots[file], &room)
            });
            progress.advance((paths.len() - decoded.into_inner()) as u64);
            for (((path, stamp), found), kept) in paths.iter().zip(stamps).zip(found).zip(slots) {
                let found = found.map_err(|cause| format!("{cause:#}"));
                entries.push(Entry { path: path.clone(), stamp, found, kept });
            }
        }
        progress.finish();
        ImageStore { entries, budget: keep.budget, reserved: keep.reserved, room }
    }

    /// A store of the same images that holds on to what `keep` asks for. It reads no file again
    /// until its pixels are wanted.
    pub fn keeping(&self, keep: &Keep) -> Self {
        let entry = |Entry { path, stamp, found, .. }: &Entry| Entry {
            path: path.clone(),
            stamp: stamp.clone(),
            found: found.clone(),
            kept: Slot::default(),
        };
        let entries = self.entries.iter().map(entry).collect();
        let room = AtomicUsize::new(keep.budget);
        Self { entries, budget: keep.budget, reserved: keep.reserved, room }
    }

    /// The image's size and digest, or why it cannot be read.
    pub fn info(&self, item: usize) -> Result<&ImageInfo, &str> {
        self.entries[item].found.as_ref().map(|found| &found.info).map_err(String::as_str)
    }

    /// The image's file as it was just before it was first read.
    pub fn stamp(&self, item: usize) -> Option<&Stamp> {
        self.entries[item].stamp.as_ref()
    }

    /// `None` for an image that cannot be read.
    pub(super) fn fingerprint(&self, item: usize) -> Option<Fingerprint<'_>> {
        let Inspection { info, sketch, .. } = self.entries[item].found.as_ref().ok()?;
        Some(Fingerprint { digest: info.digest, sketch: Some(sketch) })
    }

    pub(super) fn is_blank(&self, item: usize) -> bool {
        self.entries[item].found.as_ref().is_ok_and(|found| found.is_blank)
    }

    /// What an image's file holds that its picture does not show.
    pub(super) fn remarks(&self, item: usize) -> &[String] {
        self.entries[item].found.as_ref().map_or(&[], |found| &found.remarks)
    }

    /// The memory that the kept pixels take.
    #[cfg(test)]
    pub(super) fn kept_bytes(&self) -> usize {
        let kept = self.entries.iter().map(|entry| lock(&entry.kept));
        kept.map(|kept| kept.as_ref().map_or(0, |(_, picture)| picture.pixels.len())).sum()
    }

    /// An image's full size, with its working copy for training or its sample for validation.
    pub(super) fn fetch(
        &self,
        item: usize,
        transforms: &Transforms,
        pass: Pass,
    ) -> Result<(Size, Arc<Picture>)> {
        let Entry { path, kept, .. } = &self.entries[item];
        let name = || format!("cannot use {}", path.display());
        let info = *self.info(item).map_err(|cause| anyhow!("{cause}")).with_context(name)?;
        let form = Form::of(&info, transforms, pass);
        if let Some((_, picture)) = lock(kept).as_ref().filter(|(held, _)| *held == form) {
            return Ok((info.size(), Arc::clone(picture)));
        }
        let (now, picture) = transforms.read(path, pass).with_context(name)?;
        ensure!(now == info, "{}: it has changed since it was first read", name());
        let picture = Arc::new(picture);
        release(kept, &self.room);
        if self.room.load(Relaxed) > self.reserved {
            offer(kept, form, Arc::clone(&picture), &self.room);
        }
        Ok((info.size(), picture))
    }
}

/// Keeps `picture` if the slot is empty and there is room.
fn offer(slot: &Slot, form: Form, picture: Arc<Picture>, room: &AtomicUsize) {
    let mut slot = lock(slot);
    let take = |room: usize| room.checked_sub(picture.pixels.len());
    if slot.is_none() && room.try_update(Relaxed, Relaxed, take).is_ok() {
        *slot = Some((form, picture));
    }
}

fn release(slot: &Slot, room: &AtomicUsize) {
    if let Some((_, picture)) = lock(slot).take() {
        room.fetch_add(picture.pixels.len(), Relaxed);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
