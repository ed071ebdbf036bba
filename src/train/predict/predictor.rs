//! A saved model applied to image files.

use std::path::Path;

use anyhow::Result;
use candle_core::Tensor;

use super::extractor::require_finite;
use super::{Extractor, ModelFile, Novelty, Validation};
use crate::data::{Item, Pass, View};
use crate::kernels::Compute;
use crate::model::{Batch, Model};
use crate::progress::{Progress, Unit};
use crate::task::Prediction;

/// The augmented passes of test-time augmentation.
const TTA_PASSES: u64 = 4;

pub struct Predictor<'a> {
    file: &'a ModelFile,
    extractor: Extractor,
    tta: bool,
}

/// All that a model has to say about one image.
#[derive(Clone, Debug)]
pub struct Answer {
    pub prediction: Prediction,
    /// This is `None` if the model's file keeps nothing of its training images.
    pub novelty: Option<Novelty>,
    /// The unit vector of [`Model::embedding`].
    pub embedding: Vec<f32>,
}

/// What the network made of one image.
struct Reading {
    /// The head's raw numbers.
    outputs: Vec<f32>,
    novelty: Option<Novelty>,
    embedding: Vec<f32>,
}

impl<'a> Predictor<'a> {
    pub fn new(file: &'a ModelFile, compute: &Compute, tta: bool) -> Result<Self> {
        if tta {
            file.task.check_tta()?;
        }
        Ok(Self { file, extractor: file.extractor(compute)?, tta })
    }

    pub fn warn_of_idle_tta(&self, progress: &dyn Progress) {
        if self.tta && !self.file.card().transforms.vary() {
            progress.note("warning: --tta only costs time, as this model had no augmentation");
        }
    }

    /// Warns if features could not be kept, since that makes the next command slow.
    pub fn warn_of_store(&self, progress: &dyn Progress) {
        self.extractor.warn_of_store(progress);
    }

    /// How many files to give [`Self::predict`] at once.
    pub fn batch_size(&self) -> usize {
        self.extractor.batch_size()
    }

    /// Returns the prediction for each of `paths`, or why it has none.
    pub fn predict(&mut self, paths: &[impl AsRef<Path>]) -> Result<Vec<Result<Prediction>>> {
        Ok(self.answer(paths)?.into_iter().map(|answer| Ok(answer?.prediction)).collect())
    }

    /// Does what [`Self::predict`] does, and adds each image's novelty and embedding.
    pub fn answer(&mut self, paths: &[impl AsRef<Path>]) -> Result<Vec<Result<Answer>>> {
        let paths: Vec<_> = paths.iter().map(AsRef::as_ref).collect();
        let answers = self.read(&paths)?.into_iter().zip(paths).map(|(file, path)| {
            let (view, Reading { outputs, novelty, embedding }) = file?;
            let prediction = self.file.task.predict(&outputs, &view);
            let is_finite = outputs.iter().all(|output| output.is_finite());
            require_finite(path, is_finite && prediction.is_finite())?;
            Ok(Answer { prediction, novelty, embedding })
        });
        Ok(answers.collect())
    }

    /// Returns the raw outputs that [`Self::predict`] would work from, beside the items'
    /// annotations.
    pub fn validate(&mut self, items: &[&Item], progress: &dyn Progress) -> Result<Validation> {
        progress.start("validating", Some(items.len() as u64), Unit::Images);
        let mut validation = Validation::default();
        for items in items.chunks(self.batch_size()) {
            let paths: Vec<_> = items.iter().map(|item| item.path.as_path()).collect();
            for (file, &item) in self.read(&paths)?.into_iter().zip(items) {
                let (view, reading) = file?;
                validation.extend(std::iter::once(item), [view], &reading.outputs);
            }
            progress.advance(items.len() as u64);
        }
        progress.finish();
        Ok(validation)
    }

    /// Augmented passes change only the outputs. All else is that of the plain pass.
    fn read(&mut self, paths: &[&Path]) -> Result<Vec<Result<(View, Reading)>>> {
        let familiar = self.file.card().familiar.as_ref();
        let plain = self.extractor.map(paths, Pass::Valid, |model, features| {
            let embeddings = model.embedding(features)?;
            let novelties = familiar.map(|familiar| familiar.judge(&embeddings)).transpose()?;
            let mut novelties = novelties.into_iter().flatten();
            let rows = outputs(model, features)?.into_iter().zip(embeddings.to_vec2()?);
            let reading =
                |(outputs, embedding)| Reading { outputs, novelty: novelties.next(), embedding };
            Ok(rows.map(reading).collect())
        })?;
        if !self.tta {
            return Ok(plain);
        }
        let mut passes = Vec::new();
        for epoch in 0..TTA_PASSES {
            passes.push(self.extractor.map(paths, Pass::Train { epoch }, outputs)?.into_iter());
        }
        let blended = plain.into_iter().map(|file| {
            // Every pass must move on to the next file, even if this one has failed.
            let augmented: Vec<_> = passes.iter_mut().filter_map(Iterator::next).collect();
            let (view, mut reading) = file?;
            let augmented = augmented.into_iter().map(|pass| Ok(pass?.1)).collect::<Result<_>>()?;
            reading.outputs = self.blend(reading.outputs, augmented)?;
            Ok((view, reading))
        });
        Ok(blended.collect())
    }

    fn blend(&self, plain: Vec<f32>, augmented: Vec<Vec<f32>>) -> Result<Vec<f32>> {
        // Blending can make a number of what was none.
        if !augmented.iter().flatten().chain(&plain).all(|output| output.is_finite()) {
            return Ok(vec![f32::NAN; plain.len()]);
        }
        self.file.task.blend(&plain, &augmented)
    }
}

impl ModelFile {
    /// The model, ready to read image files as it was validated on them.
    pub fn extractor(&self, compute: &Compute) -> Result<Extractor> {
        Extractor::new(self.model(compute)?, self.card().transforms.clone())
    }
}

/// The head's raw numbers for each row of `features`.
fn outputs(model: &mut Model, features: &Tensor) -> Result<Vec<Vec<f32>>> {
    let outputs = model.outputs(&Batch::Features(features.clone()))?.read()?;
    Ok(outputs.chunks(outputs.len() / features.dim(0)?).map(Vec::from).collect())
}
