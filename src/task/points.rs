//! A fixed number of points in an image. The outputs are x0, y0, x1, y1, ..., where the image that
//! the network sees spans [-1, 1], and then each point's confidence if the head gives those.

use anyhow::{Result, bail, ensure};
use candle_core::Tensor;

use super::config::Readout;
use super::distances::{Miss, Misses};
use super::loss::{answer, squared_error};
use super::statistics::mean;
use super::{Baseline, Groups, Prediction, Sample, Scores, Task};
use crate::data::View;

pub(super) struct Points {
    /// Numbers stand in where the data named none.
    pub names: Vec<String>,
    pub readout: Readout,
    pub has_confidences: bool,
}

impl Task for Points {
    fn outputs(&self) -> usize {
        self.names.len() * if self.has_confidences { 3 } else { 2 }
    }

    /// Confidences are masked, since the head teaches them by its own loss.
    fn target(&self, sample: Sample) -> Result<Vec<Option<f32>>> {
        let placed = sample.view.place(self.annotated(sample)?);
        let coordinates =
            |point: Option<[f32; 2]>| point.map_or([None; 2], |point| point.map(Some));
        let mut target: Vec<_> = placed.into_iter().flat_map(coordinates).collect();
        target.resize(self.outputs(), None);
        Ok(target)
    }

    fn loss_terms(&self, outputs: &Tensor, targets: &Tensor) -> Result<Tensor> {
        match self.readout {
            Readout::Bounded(range) => squared_error(outputs, targets, Some(range)),
            // Squares would stop pulling on a point once it is roughly right.
            Readout::Direct => Ok((outputs - targets)?.abs()?),
        }
    }

    fn measure(
        &self,
        outputs: &[f32],
        samples: &[Sample],
        groups: Option<&Groups>,
    ) -> Result<Scores> {
        let mut truths = Vec::new();
        for (image, &sample) in samples.iter().enumerate() {
            for (point, source) in self.annotated(sample)?.iter().enumerate() {
                let view = sample.view;
                truths.extend(source.map(|source| Truth { image, point, source, view }));
            }
        }
        ensure!(!truths.is_empty(), "every validation point is blank or outside its image");
        let misses = Misses::from_iter(truths.iter().map(|truth| {
            let row = &outputs[truth.image * self.outputs()..][..self.outputs()];
            truth.miss(self.position(row, truth.point), self.confidences(row).get(truth.point))
        }));
        let centres = self.centres(&truths);
        let baseline =
            Misses::from_iter(truths.iter().map(|truth| truth.miss(centres[truth.point], None)));
        let is_final = groups.is_some();
        Ok(Scores {
            metrics: misses.metrics(is_final),
            intervals: groups.map(|groups| misses.intervals(groups)).unwrap_or_default(),
            baseline: Baseline {
                description: "predicting the mean position".to_owned(),
                metrics: baseline.metrics(is_final),
            },
            breakdown: if self.names.len() > 1 { misses.by_point(&self.names) } else { Vec::new() },
            ..Scores::default()
        })
    }

    fn predict(&self, outputs: &[f32], view: &View) -> Prediction {
        let point = |point| view.to_source(self.position(outputs, point));
        Prediction::Points {
            points: (0..self.names.len()).map(point).collect(),
            names: self.names.clone(),
            confidences: self.confidences(outputs).to_vec(),
        }
    }

    fn csv_header(&self) -> Vec<String> {
        let column = |name: &str, part: &str| match name.parse::<u32>() {
            Ok(_) if self.names.len() == 1 => part.to_owned(),
            Ok(_) => format!("{part}{name}"),
            Err(_) => format!("{name}_{part}"),
        };
        let coordinates = self.names.iter().flat_map(|name| ["x", "y"].map(|it| column(name, it)));
        let confidences = self.names.iter().map(|name| column(name, "confidence"));
        coordinates.chain(confidences).take(self.outputs()).collect()
    }

    fn blend(&self, _: &[f32], _: &[Vec<f32>]) -> Result<Vec<f32>> {
        bail!(NO_TTA)
    }

    fn check_tta(&self) -> Result<()> {
        bail!(NO_TTA)
    }
}

const NO_TTA: &str = "test-time augmentation is for labels and numbers, since every pass would move \
                      the points: leave out --tta";

impl Points {
    fn annotated<'a>(&self, sample: Sample<'a>) -> Result<&'a [Option<[f32; 2]>]> {
        let points = sample.annotation.points();
        ensure!(
            points.len() == self.names.len(),
            "the model predicts {} points per image, but the data has {}",
            self.names.len(),
            points.len()
        );
        Ok(points)
    }

    /// Reads a point's position in the network's image from that image's `outputs`.
    fn position(&self, outputs: &[f32], point: usize) -> [f32; 2] {
        let answer = |output| match self.readout {
            Readout::Direct => output,
            Readout::Bounded(range) => answer(output, Some(range)) as f32,
        };
        outputs.as_chunks().0[point].map(answer)
    }

    /// Empty if the head gives none.
    fn confidences<'a>(&self, outputs: &'a [f32]) -> &'a [f32] {
        &outputs[2 * self.names.len()..]
    }

    /// Each point's mean position in the network's images.
    fn centres(&self, truths: &[Truth]) -> Vec<[f32; 2]> {
        let mut seen = vec![Vec::new(); self.names.len()];
        for truth in truths {
            seen[truth.point].push(truth.view.to_output(truth.source));
        }
        let centre = |seen: &Vec<[f32; 2]>| {
            [0, 1]
                .map(|axis| mean(seen.iter().map(|point| point[axis].into())).unwrap_or(0.0) as f32)
        };
        seen.iter().map(centre).collect()
    }
}

/// One annotated point of a validation image, which is never cropped or flipped.
struct Truth<'a> {
    image: usize,
    point: usize,
    /// The position in the file's pixels.
    source: [f32; 2],
    view: &'a View,
}

impl Truth<'_> {
    /// `answer` is in the network's image.
    fn miss(&self, answer: [f32; 2], confidence: Option<&f32>) -> Miss {
        let distance =
            |a: [f32; 2], b: [f32; 2]| f64::from(a[0] - b[0]).hypot(f64::from(a[1] - b[1]));
        Miss {
            image: self.image,
            point: self.point,
            pixels: distance(self.view.to_source(answer), self.source),
            // The square is halved, because the mean is over both coordinates.
            squared: distance(answer, self.view.to_output(self.source)).powi(2) / 2.0,
            confidence: confidence.copied(),
        }
    }
}
