//! A saved model applied to image files.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use super::{ModelFile, Validation, memory};
use crate::data::{Item, Pass, View};
use crate::kernels::{Compute, Images};
use crate::model::Model;
use crate::progress::{Progress, Unit};
use crate::task::Prediction;

/// The augmented passes of test-time augmentation.
const TTA_PASSES: u64 = 4;
/// A batch has about this many pixels, and at most [`MAX_BATCH`] images.
const BATCH_PIXELS: usize = 1 << 22;
const MAX_BATCH: usize = 64;

pub struct Predictor<'a> {
    file: &'a ModelFile,
    model: Model,
    /// The plain pass comes first.
    passes: Vec<Pass>,
    batch_size: usize,
}

/// One file's pixels in each pass, and its view in the plain one.
struct Rendered {
    samples: Vec<Vec<u8>>,
    view: View,
}

impl<'a> Predictor<'a> {
    pub fn new(file: &'a ModelFile, compute: &Compute, tta: bool) -> Result<Self> {
        let mut passes = vec![Pass::Valid];
        if tta {
            file.task.check_tta()?;
            passes.extend((0..TTA_PASSES).map(|epoch| Pass::Train { epoch }));
        }
        let (model, size) = (file.model(compute)?, file.card().transforms.images.size);
        let most = (BATCH_PIXELS / size.area()).clamp(1, MAX_BATCH);
        // A GPU cannot swap, and a laptop's may be too small for the usual batch.
        let room = if compute.device().is_cpu() { u64::MAX } else { compute.free_memory()? };
        let batch_size =
            memory::largest_batch(most, room, |batch| model.inference_bytes(batch, size));
        Ok(Self { file, model, passes, batch_size })
    }

    pub fn warn_of_idle_tta(&self, progress: &dyn Progress) {
        if self.passes.len() > 1 && !self.file.card().transforms.vary() {
            progress.note("warning: --tta only costs time, as this model had no augmentation");
        }
    }

    /// How many files to give [`Self::predict`] at once.
    pub fn batch_size(&self) -> usize {
        self.batch_size
    }

    /// An answer for each of `paths`: its prediction, or why it has none.
    pub fn predict(&mut self, paths: &[impl AsRef<Path>]) -> Result<Vec<Result<Prediction>>> {
        let files = self.render(paths.iter().map(AsRef::as_ref).collect());
        let outputs = self.outputs(&files.iter().flatten().collect::<Vec<_>>())?;
        let task = &self.file.task;
        let mut rows = outputs.chunks(task.outputs());
        let answers = files.into_iter().zip(paths).map(|(file, path)| {
            let view = file?.view;
            let row = rows.next().expect("a row for each readable file");
            let prediction = task.predict(row, &view);
            ensure!(
                row.iter().all(|output| output.is_finite()) && prediction.is_finite(),
                "{}: the model's answer is not a finite number, so its weights are damaged",
                path.as_ref().display()
            );
            Ok(prediction)
        });
        Ok(answers.collect())
    }

    /// The outputs that [`Self::predict`] would work from, beside the items' annotations.
    pub fn validate(&mut self, items: &[&Item], progress: &dyn Progress) -> Result<Validation> {
        progress.start("validating", Some(items.len() as u64), Unit::Images);
        let mut validation = Validation::default();
        for items in items.chunks(self.batch_size()) {
            let files = self.render(items.iter().map(|item| item.path.as_path()).collect());
            let files: Vec<_> = files.into_iter().collect::<Result<_>>()?;
            let outputs = self.outputs(&files.iter().collect::<Vec<_>>())?;
            validation.extend(
                items.iter().copied(),
                files.into_iter().map(|file| file.view),
                &outputs,
            );
            progress.advance(items.len() as u64);
        }
        progress.finish();
        Ok(validation)
    }

    fn render(&self, paths: Vec<&Path>) -> Vec<Result<Rendered>> {
        let (transforms, passes) = (&self.file.card().transforms, &self.passes);
        let bytes = 3 * transforms.images.size.area();
        let render = |path: &Path| -> Result<Rendered> {
            let mut samples = vec![vec![0; bytes]; passes.len()];
            let view = transforms.render_file(path, passes[0], &mut samples[0])?;
            for (&pass, sample) in passes.iter().zip(&mut samples).skip(1) {
                transforms.render_file(path, pass, sample)?;
            }
            Ok(Rendered { samples, view })
        };
        (paths.into_par_iter())
            .map(|path| render(path).with_context(|| path.display().to_string()))
            .collect()
    }

    /// Raw, a row per file.
    fn outputs(&mut self, files: &[&Rendered]) -> Result<Vec<f32>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let mut by_pass = Vec::new();
        for pass in 0..self.passes.len() {
            let samples: Vec<_> = files.iter().map(|file| &file.samples[pass][..]).collect();
            let images = Images {
                pixels: &samples.concat(),
                count: files.len(),
                size: self.file.card().transforms.images.size,
            };
            by_pass.push(self.model.infer(images)?.read()?);
        }
        let plain = by_pass.remove(0);
        if by_pass.is_empty() {
            return Ok(plain);
        }
        let mut blend = self.file.task.blend(&plain, &by_pass)?;
        // Blending can make a number of what was none.
        for pass in by_pass.iter().chain([&plain]) {
            let broken = blend.iter_mut().zip(pass).filter(|(_, output)| !output.is_finite());
            broken.for_each(|(blended, _)| *blended = f32::NAN);
        }
        Ok(blend)
    }
}
