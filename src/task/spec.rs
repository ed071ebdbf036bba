//! A task as data: what is taken from the training split, and kept in the model file.

use anyhow::{Context, Error, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::config::Readout;
use super::multi_label::MultiLabel;
use super::points::Points;
use super::single_label::SingleLabel;
use super::values::{Values, by_column};
use super::vocabulary::{Vocabulary, distinct_labels, list};
use super::{Column, NeedThreshold, Smoothing, Task, TaskConfig, Threshold, Tuning, YRange};
use crate::data::{Annotation, Dataset, TaskKind};
use crate::model::HeadKind;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum TaskSpec {
    MultiLabel {
        labels: Vec<String>,
        /// All labels share it, unless `tuning` or `needs` gives one its own.
        threshold: Threshold,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        tuning: Option<Tuning>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        needs: Vec<NeedThreshold>,
    },
    SingleLabel {
        labels: Vec<String>,
        label_smoothing: Smoothing,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        need: Option<NeedThreshold>,
    },
    /// Without a range, the outputs are positions as they are: those of a head that finds points.
    Points {
        count: u16,
        y_range: Option<YRange>,
        /// Other data's points are matched by these names. They are empty if the training data
        /// named none.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        names: Vec<String>,
        /// Whether the outputs end with a confidence for each point.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        confidences: bool,
    },
    /// With `bounded`, a sigmoid keeps each value within its `scale` of its `centre`.
    Values { columns: Vec<Column>, bounded: bool },
}

impl TaskSpec {
    /// Takes labels and scales from the training split alone.
    pub fn fit(config: &TaskConfig, head: Option<HeadKind>, dataset: &Dataset) -> Result<Self> {
        let training: Vec<_> =
            dataset.train.iter().map(|&i| &dataset.items[i].annotation).collect();
        let is_points = dataset.kind == TaskKind::Points;
        let columns = if is_points { &dataset.point_names } else { &dataset.columns };
        let mut spec = Self::from_annotations(config, dataset.kind, columns, &training)?;
        if let Self::Points { confidences, .. } = &mut spec {
            *confidences = head == Some(HeadKind::HeatMap);
        }
        Ok(spec)
    }

    /// `columns` names the values or the points.
    pub(super) fn from_annotations(
        config: &TaskConfig,
        kind: TaskKind,
        columns: &[String],
        training: &[&Annotation],
    ) -> Result<Self> {
        config.check(kind).map_err(|bad| anyhow!("task.{bad}"))?;
        let first = training.first().context("there is no training image")?;
        let training = training.iter().copied();
        Ok(match kind {
            TaskKind::MultiLabel => {
                let labels = distinct_labels(training)?;
                ensure!(!labels.is_empty(), "no training image has a label");
                Self::MultiLabel {
                    labels,
                    threshold: config.threshold.unwrap_or_default(),
                    tuning: None,
                    needs: Vec::new(),
                }
            }
            TaskKind::SingleLabel => {
                let labels = distinct_labels(training)?;
                ensure!(
                    labels.len() > 1,
                    "every training image is of the class {}, so there is nothing to tell apart",
                    list(&labels)
                );
                Self::SingleLabel {
                    labels,
                    label_smoothing: config.label_smoothing.unwrap_or_default(),
                    need: None,
                }
            }
            TaskKind::Points => {
                let y_range = config.y_range;
                if let Some(y_range) = y_range {
                    ensure!(
                        y_range.low() < 0.0 && y_range.high() > 0.0,
                        "task.y_range = {y_range} does not fit points, which are learned from -1 \
                         to 1 across the image and not in pixels"
                    );
                }
                let count = first.points().len().try_into().ok();
                Self::Points {
                    count: count.context("an image can have at most 65,535 points")?,
                    y_range,
                    names: columns.to_vec(),
                    confidences: false,
                }
            }
            TaskKind::Values => Self::Values {
                columns: (columns.iter().zip(by_column(training, columns.len())?))
                    .map(|(name, values)| Column::fit(name, &values, config.y_range))
                    .collect::<Result<_>>()?,
                bounded: config.y_range.is_some(),
            },
        })
    }

    /// Checks the spec too, since it may come from anyone's file.
    pub fn build(&self) -> Result<Box<dyn Task>> {
        let needs = self.need_thresholds()?;
        let task: Box<dyn Task> = match self {
            Self::MultiLabel { labels, .. } => {
                let thresholds = self.thresholds().unwrap_or_default();
                ensure!(
                    thresholds.len() == labels.len(),
                    "the model's thresholds do not match its labels"
                );
                let vocabulary = Vocabulary::new(labels)?;
                Box::new(MultiLabel { vocabulary, thresholds, held_out: None })
            }
            Self::SingleLabel { labels, label_smoothing, .. } => Box::new(SingleLabel {
                vocabulary: Vocabulary::new(labels)?,
                smoothing: *label_smoothing,
                threshold: needs.first().copied(),
            }),
            &Self::Points { count, y_range, confidences, .. } => {
                let names = self.answer_names();
                ensure!(
                    names.len() == usize::from(count),
                    "the model's names do not match its points"
                );
                Box::new(Points {
                    names,
                    readout: Readout::of(y_range),
                    has_confidences: confidences,
                })
            }
            Self::Values { columns, bounded } => Box::new(Values::new(columns, *bounded)?),
        };
        ensure!(task.outputs() > 0, "the model has nothing to predict");
        Ok(task)
    }

    pub fn kind(&self) -> TaskKind {
        match self {
            Self::MultiLabel { .. } => TaskKind::MultiLabel,
            Self::SingleLabel { .. } => TaskKind::SingleLabel,
            Self::Points { .. } => TaskKind::Points,
            Self::Values { .. } => TaskKind::Values,
        }
    }

    /// Empty for points and values.
    pub fn labels(&self) -> &[String] {
        match self {
            Self::MultiLabel { labels, .. } | Self::SingleLabel { labels, .. } => labels,
            Self::Points { .. } | Self::Values { .. } => &[],
        }
    }

    pub fn has_confidences(&self) -> bool {
        matches!(self, Self::Points { confidences: true, .. })
    }

    /// The threshold that the labels share. Only a multi-label task has one.
    pub fn threshold(&self) -> Option<f64> {
        match self {
            Self::MultiLabel { threshold, .. } => Some(threshold.get()),
            _ => None,
        }
    }

    /// The threshold of each label of a multi-label task, in the labels' order.
    pub fn thresholds(&self) -> Option<Vec<f64>> {
        let mut thresholds = match self {
            Self::MultiLabel { tuning: Some(Tuning { per_label: Some(own), .. }), .. } => {
                own.iter().map(|threshold| threshold.get()).collect()
            }
            Self::MultiLabel { labels, threshold, .. } => vec![threshold.get(); labels.len()],
            _ => return None,
        };
        for (label, threshold) in self.need_thresholds().ok()? {
            *thresholds.get_mut(label)? = threshold;
        }
        Some(thresholds)
    }

    pub fn has_label_thresholds(&self) -> bool {
        let has_need = self.kind() == TaskKind::MultiLabel && !self.needs().is_empty();
        has_need || self.tuning().is_some_and(|tuning| tuning.per_label.is_some())
    }

    /// Whether the images with this [`Evidence::id`](super::Evidence::id) chose any threshold.
    pub fn is_tuned_on(&self, images: &str) -> bool {
        self.tuning().is_some_and(|tuning| tuning.images == images)
            || self.needs().iter().any(|need| need.images == images)
    }

    pub fn tuning(&self) -> Option<&Tuning> {
        match self {
            Self::MultiLabel { tuning, .. } => tuning.as_ref(),
            _ => None,
        }
    }

    /// The same task with `threshold` for every label.
    pub fn with_threshold(&self, threshold: Threshold) -> Result<Self> {
        match self {
            Self::MultiLabel { labels, .. } => Ok(Self::MultiLabel {
                labels: labels.clone(),
                threshold,
                tuning: None,
                needs: Vec::new(),
            }),
            _ => Err(self.no_threshold()),
        }
    }

    pub(super) fn no_threshold(&self) -> Error {
        let advice = match self {
            Self::SingleLabel { .. } => {
                "; `sweep-threshold --label L` with `--min-recall R` or `--min-precision P` gives \
                 one class a threshold"
            }
            _ => "",
        };
        anyhow!(
            "only a multi-label model has a threshold for all labels, and this is a {} model{advice}",
            self.kind()
        )
    }
}
