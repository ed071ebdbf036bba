//! Numbers for an image. They are learned at unit scale, and reported in their own units.

use std::array;

use anyhow::{Result, bail, ensure};
use candle_core::Tensor;
use serde::{Deserialize, Serialize};

use super::bootstrap::{LANES, Weights};
use super::loss::{answer, squared_error};
use super::statistics::mean;
use super::vocabulary::list;
use super::{
    Baseline, Breakdown, Counts, Groups, Intervals, Metrics, Prediction, Sample, Scores, Task,
    YRange, tta,
};
use crate::data::{Annotation, View};

/// One numeric target. The network learns (value − `centre`) / `scale`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Column {
    pub name: String,
    pub centre: f64,
    pub scale: f64,
}

impl Column {
    /// Maps `range` to [-1, 1], or else gives the training values mean 0 and deviation 1.
    pub(super) fn fit(name: &str, values: &[f64], range: Option<YRange>) -> Result<Self> {
        let (centre, scale) = match range {
            Some(range) => {
                let reach = range.low()..=range.high();
                if let Some(value) = values.iter().find(|value| !reach.contains(value)) {
                    bail!(
                        "column {name:?} holds {value}, which task.y_range = {range} cannot reach: \
                         widen the range, or remove it"
                    );
                }
                (range.low().midpoint(range.high()), range.width() / 2.0)
            }
            None => {
                let spread = Spread::of(values);
                (spread.mean, if spread.variance > 0.0 { spread.variance.sqrt() } else { 1.0 })
            }
        };
        Ok(Self { name: name.to_owned(), centre, scale })
    }
}

pub struct Values {
    columns: Vec<Column>,
    /// The range is at unit scale, as the network learns the values.
    range: Option<YRange>,
}

impl Values {
    pub fn new(columns: &[Column], bounded: bool) -> Result<Self> {
        for Column { name, centre, scale } in columns {
            ensure!(
                centre.is_finite() && scale.is_finite() && *scale > 0.0,
                "column {name:?} cannot be scaled: its centre is {centre} and its scale {scale}"
            );
        }
        Ok(Self { columns: columns.to_vec(), range: bounded.then_some(YRange::UNIT) })
    }

    fn value(&self, column: &Column, output: f32) -> f64 {
        column.centre + column.scale * answer(output, self.range)
    }
}

impl Task for Values {
    fn outputs(&self) -> usize {
        self.columns.len()
    }

    fn target(&self, sample: Sample) -> Result<Vec<Option<f32>>> {
        let values = values_of(sample.annotation, self.outputs())?;
        let scaled = |(value, column): (&f64, &Column)| {
            Some(((value - column.centre) / column.scale) as f32)
        };
        Ok(values.iter().zip(&self.columns).map(scaled).collect())
    }

    fn loss_terms(&self, outputs: &Tensor, targets: &Tensor) -> Result<Tensor> {
        squared_error(outputs, targets, self.range)
    }

    fn measure(
        &self,
        outputs: &[f32],
        samples: &[Sample],
        groups: Option<&Groups>,
    ) -> Result<Scores> {
        let truths = by_column(samples.iter().map(|sample| sample.annotation), self.outputs())?;
        let mut residuals = Vec::new();
        let mut fits = Vec::new();
        let mut trivial = Vec::new();
        let mut breakdown = Vec::new();
        let mut constant = Vec::new();
        for (i, (column, truths)) in self.columns.iter().zip(&truths).enumerate() {
            let outputs = outputs[i..].iter().step_by(self.outputs());
            let Spread { mean, variance } = Spread::of(truths);
            let own = Residuals {
                model: outputs
                    .zip(truths)
                    .map(|(&output, truth)| self.value(column, output) - truth)
                    .collect(),
                mean: truths.iter().map(|truth| truth - mean).collect(),
            };
            let fit = Fit { mse: mean_square(own.model.iter().copied()), variance };
            residuals.push(own);
            fits.push(fit);
            trivial.push(Fit { mse: variance, variance });
            breakdown.push(Breakdown {
                name: column.name.clone(),
                metrics: metrics(&[fit]),
                intervals: Intervals::default(),
                support: samples.len(),
                counts: Counts::default(),
            });
            if fit.r2().is_none() {
                constant.push(column.name.clone());
            }
        }
        let note = (!constant.is_empty()).then(|| {
            format!(
                "r2 is undefined and given as 0, as the validation values do not vary: {}",
                list(&constant)
            )
        });
        Ok(Scores {
            metrics: metrics(&fits),
            intervals: Intervals::of_errors(groups, &metrics(&fits), |weights| {
                let fits: Vec<_> = residuals.iter().map(|own| own.resample(weights)).collect();
                array::from_fn(|lane| metrics(&Vec::from_iter(fits.iter().map(|fit| fit[lane]))))
            }),
            baseline: Baseline {
                description: "predicting the mean".to_owned(),
                metrics: metrics(&trivial),
            },
            breakdown,
            notes: note.into_iter().collect(),
            ..Scores::default()
        })
    }

    fn predict(&self, outputs: &[f32], _: &View) -> Prediction {
        let values = (self.columns.iter().zip(outputs))
            .map(|(column, &output)| (column.name.clone(), self.value(column, output)));
        Prediction::Values { values: values.collect() }
    }

    fn csv_header(&self) -> Vec<String> {
        self.columns.iter().map(|column| column.name.clone()).collect()
    }

    fn blend(&self, plain: &[f32], augmented: &[Vec<f32>]) -> Result<Vec<f32>> {
        match self.range {
            Some(_) => tta::blend_sigmoid(plain, augmented),
            None => tta::blend_linear(plain, augmented),
        }
    }
}

fn values_of(annotation: &Annotation, columns: usize) -> Result<&[f64]> {
    let values = annotation.values();
    ensure!(
        values.len() == columns,
        "the model predicts {columns} numbers per image, but the data has {}",
        values.len()
    );
    Ok(values)
}

/// The result's shape is columns x images.
pub fn by_column<'a>(
    annotations: impl Iterator<Item = &'a Annotation>,
    columns: usize,
) -> Result<Vec<Vec<f64>>> {
    let rows: Vec<_> =
        annotations.map(|annotation| values_of(annotation, columns)).collect::<Result<_>>()?;
    Ok((0..columns).map(|i| rows.iter().map(|row| row[i]).collect()).collect())
}

struct Spread {
    mean: f64,
    variance: f64,
}

impl Spread {
    fn of(values: &[f64]) -> Self {
        // Values are measured from the first of them, so that a constant column's variance is
        // exactly 0.
        let origin = values.first().copied().unwrap_or(0.0);
        let mean = origin + mean(values.iter().map(|value| value - origin)).unwrap_or(0.0);
        Self { mean, variance: mean_square(values.iter().map(|value| value - mean)) }
    }
}

fn mean_square(values: impl Iterator<Item = f64>) -> f64 {
    mean(values.map(|value| value * value)).unwrap_or(0.0)
}

/// One column's squared error, beside that of predicting its mean.
#[derive(Clone, Copy)]
struct Fit {
    mse: f64,
    variance: f64,
}

impl Fit {
    fn r2(self) -> Option<f64> {
        (self.variance > 0.0).then(|| 1.0 - self.mse / self.variance)
    }
}

/// One column's errors, image by image.
struct Residuals {
    model: Vec<f64>,
    /// The errors of always predicting the mean.
    mean: Vec<f64>,
}

impl Residuals {
    fn resample(&self, weights: &Weights) -> [Fit; LANES] {
        let moment = |errors: &[f64], power| {
            weights.sum(errors.iter().map(|error| error.powi(power)).enumerate())
        };
        let [total, shift, spread] = [0, 1, 2].map(|power| moment(&self.mean, power));
        let squared = moment(&self.model, 2);
        array::from_fn(|lane| Fit {
            mse: squared[lane] / total[lane],
            variance: spread[lane] / total[lane] - (shift[lane] / total[lane]).powi(2),
        })
    }
}

fn metrics(columns: &[Fit]) -> Metrics {
    let average = |figure: fn(&Fit) -> f64| mean(columns.iter().map(figure)).unwrap_or(0.0);
    Metrics::new([
        ("rmse", average(|fit| fit.mse).sqrt()),
        ("r2", average(|fit| fit.r2().unwrap_or(0.0))),
    ])
}
