//! What is done to an image to make a sample of it.

mod augment;
mod config;
#[cfg(test)]
mod tests;
mod window;

use std::path::Path;

use anyhow::{Result, bail};
use rand::RngExt;
use serde::{Deserialize, Serialize};

pub use self::config::{AugmentConfig, ImageConfig, Resize};
use super::decode::{ImageInfo, decode_at_least};
use super::geometry::{Matrix, Rect, View};
use super::picture::Picture;
use super::resample::{self, Beyond};
use crate::progress::Progress;
use crate::random::{Generator, Purpose, generator};
use crate::size::Size;

/// A zoom up to this much enlarges the working copy instead of making it larger: the loss of
/// sharpness is slight, and the memory saved is a sixth.
const FREE_ZOOM: f64 = 1.1;

/// A JPEG is decoded for validation at no less than this many pixels for each of the sample's,
/// so that the antialiasing filter, not the decoder, decides how the sample looks.
const OVERSAMPLING: f64 = 1.5;

/// What a sample is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// The sample is augmented, differently in each epoch. Test-time augmentation uses this too.
    Train { epoch: u64 },
    /// The sample is always the same. Prediction uses this too.
    Valid,
}

/// All of a model's preprocessing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Transforms {
    pub images: ImageConfig,
    pub augment: AugmentConfig,
    /// Whether validation and prediction must see the whole image.
    whole: bool,
}

/// Where in a run a training sample is drawn, which is all that its randomness depends on.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Draw {
    pub seed: u64,
    pub epoch: u64,
    pub item: usize,
    /// The first item of its batch.
    pub batch: usize,
    /// What a window is drawn around, in the image's pixels.
    pub subject: Option<[f32; 2]>,
}

impl Transforms {
    pub fn new(images: ImageConfig, augment: AugmentConfig) -> Transforms {
        Transforms { images, augment, whole: false }
    }

    /// The same transforms for samples of another size.
    pub fn at(&self, size: Size) -> Transforms {
        let mut resized = self.clone();
        resized.images.size = size;
        resized
    }

    /// The size of a sample.
    pub fn size(&self, pass: Pass) -> Size {
        /// Windows are whole cells of a ResNet's map.
        const CELL: usize = 16;
        let size = self.images.size;
        match (pass, self.augment.window) {
            (Pass::Train { .. }, Some(share @ ..1.0)) => {
                let cells = share * size.height.max(size.width) as f64 / CELL as f64;
                let side = CELL * (cells.round() as usize).max(2);
                Size::new(side.min(size.height), side.min(size.width))
            }
            _ => size,
        }
    }

    /// All that a validation sample and its view depend on, apart from the image.
    pub fn of_validation(&self) -> impl Serialize + use<> {
        (self.images.size, self.frame(), self.valid_resize(), self.images.range)
    }

    /// Whether one image's training samples differ from each other.
    pub fn vary(&self) -> bool {
        self.resize() != Resize::Squish || self.augment != AugmentConfig::default()
    }

    /// Never crops an image for validation or prediction: a model cannot find a point that it is
    /// not shown.
    pub fn whole(mut self) -> Transforms {
        self.images.resize.get_or_insert(Resize::Squish);
        self.whole = true;
        self
    }

    /// The transforms for images with `count` points each. They are [`Self::whole`], and have no
    /// flip that would teach a left eye as a right one.
    pub fn for_points(mut self, count: usize, progress: &dyn Progress) -> Result<Transforms> {
        let mut paired = self.augment.flip_pairs.iter().flatten().flatten();
        if let Some(point) = paired.find(|&&point| point >= count) {
            bail!(
                "augment.flip_pairs names point {point}, but an image has {count}, counted from 0"
            );
        }
        if self.augment.flip && count > 1 && self.augment.flip_pairs.is_none() {
            self.augment.flip = false;
            progress.note(
                "images are not flipped, because augment.flip_pairs does not say which points \
                 trade places in a mirror; set it to [] if none do",
            );
        }
        Ok(self.whole())
    }

    /// Writes the sample of one file to `out` (height x width x 3). `Pass::Valid` gives the very
    /// pixels that validation does. An error is the cause alone, without the file's name.
    pub fn render_file(&self, path: &Path, pass: Pass, out: &mut [u8]) -> Result<View> {
        match pass {
            Pass::Train { epoch } => {
                let (info, copy) = self.read(path, pass)?;
                let draw = Draw { epoch, ..Draw::default() };
                self.augmented(&copy, info.size(), draw, out)
            }
            Pass::Valid => {
                let (info, sample) = self.read(path, pass)?;
                out.copy_from_slice(&sample.pixels);
                Ok(self.valid_view(info.size()))
            }
        }
    }

    /// A file's validation sample, or the working copy that training samples are taken from.
    pub(super) fn read(&self, path: &Path, pass: Pass) -> Result<(ImageInfo, Picture)> {
        let (info, picture) =
            decode_at_least(path, self.images.range, |source| self.size_to_decode(source, pass))?;
        Ok((info, self.prepare(&picture, info.size(), pass)?))
    }

    /// The least that an image of size `source` must be decoded at for [`Self::prepare`].
    pub(super) fn size_to_decode(&self, source: Size, pass: Pass) -> Size {
        if let Pass::Train { .. } = pass {
            return self.working_size(source);
        }
        let shown = Rect::covering(self.images.size);
        let shown = [shown.width, shown.height].map(|side| side * OVERSAMPLING);
        scaled_to_show(source, self.valid_window(source), shown)
    }

    /// What [`Self::read`] makes of a decoded picture.
    pub(super) fn prepare(&self, picture: &Picture, source: Size, pass: Pass) -> Result<Picture> {
        if let Pass::Train { .. } = pass {
            return resample::resized(picture, self.working_size(source));
        }
        let size = self.images.size;
        let mut sample = Picture::blank(size);
        resample::render(
            picture,
            source,
            &self.valid_view(source),
            size,
            Beyond::Reflection,
            &mut sample.pixels,
        )?;
        Ok(sample)
    }

    /// Just enough of an image's pixels for the smallest window that training takes.
    pub(super) fn working_size(&self, source: Size) -> Size {
        let window = match self.resize() {
            Resize::RandomCrop => window::smallest_random_crop(source, self.images.min_scale),
            resize => self.fixed_window(resize, source, window::CENTRE),
        };
        let zoom = self.augment.window.map_or(self.augment.zoom, |_| self.augment.zoom.sqrt());
        let zoom = (zoom / FREE_ZOOM).max(1.0) / self.augment.min_scale.sqrt();
        let frame = Rect::covering(self.frame());
        // A presize already leaves room for zooming.
        let zoom = if self.images.presize.is_some() { 1.0 } else { zoom };
        scaled_to_show(source, window, [frame.width * zoom, frame.height * zoom])
    }

    /// Writes a training sample, taken from the working copy of an image of size `source`.
    pub(super) fn augmented(
        &self,
        copy: &Picture,
        source: Size,
        draw: Draw,
        out: &mut [u8],
    ) -> Result<View> {
        let random = &mut generator(draw.seed, Purpose::Augment, [draw.epoch, draw.item as u64]);
        let view = self.train_view(source, draw, random);
        // A reflection would show the subject again, where a heat map is taught that nothing is.
        // But padding must look as it does in validation.
        let is_reflected = self.augment.window.is_none() || self.resize() == Resize::Pad;
        let beyond = if is_reflected { Beyond::Reflection } else { Beyond::Edge };
        resample::render(
            copy,
            source,
            &view,
            self.size(Pass::Train { epoch: draw.epoch }),
            beyond,
            out,
        )?;
        if let Some(table) = augment::lighting(&self.augment, random) {
            for level in out {
                *level = table[usize::from(*level)];
            }
        }
        Ok(view)
    }

    fn train_view(&self, source: Size, draw: Draw, random: &mut Generator) -> View {
        let config = &self.augment;
        let frame = self.frame();
        let window = match self.resize() {
            Resize::RandomCrop => window::random_crop(source, self.images.min_scale, random),
            resize => self.fixed_window(resize, source, random.random()),
        };
        let mut view = View::of(window);
        let shares = config.window.map(|_| {
            let [part, whole] =
                [Pass::Train { epoch: draw.epoch }, Pass::Valid].map(|it| self.size(it));
            [part.width as f64 / whole.width as f64, part.height as f64 / whole.height as f64]
        });
        if let Some(shares) = shares {
            let subject = draw.subject.map(|subject| view.to_output(subject));
            view.matrix = view.matrix * augment::window_place(subject, shares, random);
        }
        view.matrix = view.matrix * augment::warp(config, random);
        if config.flip && random.random_bool(0.5) {
            view.matrix = view.matrix * augment::MIRROR;
            view.swaps = config.flip_pairs.clone().unwrap_or_default();
        }
        let batch = [draw.epoch, draw.batch as u64];
        let shared = &mut generator(draw.seed, Purpose::AugmentBatch, batch);
        let moves: [Matrix; 3] = [
            augment::rotation(config, frame, random),
            match shares {
                Some(shares) => augment::window_size(config, shares, random),
                None => augment::zoom(config, random),
            },
            augment::batch_crop(config, frame, shared),
        ];
        view.matrix = moves.into_iter().fold(view.matrix, |all, next| all * next);
        view
    }

    pub(super) fn valid_view(&self, source: Size) -> View {
        View::of(self.valid_window(source))
    }

    fn valid_window(&self, source: Size) -> Rect {
        self.fixed_window(self.valid_resize(), source, window::CENTRE)
    }

    /// The rule by which validation and prediction choose their window.
    pub fn valid_resize(&self) -> Resize {
        match self.resize() {
            // The image is not padded, since a reflection could show the point a second time.
            Resize::RandomCrop | Resize::Crop if self.whole => Resize::Squish,
            resize => resize,
        }
    }

    /// The shares of the height and width that validation sees of an image of the frame's shape.
    /// Under `RandomCrop` and `Squish` they hold for every shape.
    pub fn valid_shares(&self) -> [f64; 2] {
        let window = self.valid_window(self.frame());
        let whole = Rect::covering(self.frame());
        [window.height / whole.height, window.width / whole.width]
    }

    /// The window whose size needs no draw.
    fn fixed_window(&self, resize: Resize, source: Size, position: [f64; 2]) -> Rect {
        match resize {
            Resize::RandomCrop => window::squashed_centre(source, self.frame()),
            Resize::Crop => window::crop(source, self.frame(), position),
            Resize::Squish => Rect::covering(source),
            Resize::Pad => window::pad(source, self.frame(), position),
        }
    }

    fn resize(&self) -> Resize {
        self.images.resize.unwrap_or_default()
    }

    /// The size that a window is resized to, before augmentation.
    pub fn frame(&self) -> Size {
        self.images.presize.unwrap_or(self.images.size)
    }
}

/// The size of an image when scaled so that `window` is `shown` pixels wide and high, but never
/// enlarged.
fn scaled_to_show(source: Size, window: Rect, shown: [f64; 2]) -> Size {
    let scaled = |side: usize, scale: f64| ((side as f64 * scale).round() as usize).clamp(1, side);
    Size {
        width: scaled(source.width, shown[0] / window.width),
        height: scaled(source.height, shown[1] / window.height),
    }
}
