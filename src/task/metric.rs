//! What each figure is called, what it means and how it is written.

use std::fmt;

use crate::format::{number, percent};

#[derive(Clone, Copy)]
pub struct Metric<'a> {
    /// The name that files, JSON and flags use.
    pub name: &'a str,
    pub title: &'a str,
    pub meaning: &'a str,
    /// Whether it runs from 0 to 1, and is written as a percentage.
    pub is_share: bool,
}

const SHARES: [(&str, &str, &str); 11] = [
    ("accuracy", "Accuracy", "The share of images that get the right class."),
    ("balanced_accuracy", "Balanced accuracy", "The accuracy if every class were equally common."),
    (
        "map",
        "Mean average precision",
        "How well the images that have a label rank above those that do not, at any threshold.",
    ),
    ("f1_macro", "Mean F1", "High only when few labels are missed and few are given wrongly."),
    (
        "accuracy_multi",
        "Yes-or-no accuracy",
        "One answer for each image and label. With rare labels most are an easy no, so it is high.",
    ),
    (
        "precision",
        "Precision",
        "Of the times that the model gives a label, the share that are right.",
    ),
    ("recall", "Recall", "Of the times that a label is there, the share that the model finds."),
    ("f1", "F1", "Precision and recall in one figure."),
    ("ap", "AP", "Average precision: the area under the precision-recall curve."),
    ("within_5px", "Within 5 pixels", "The share of points that are at most 5 pixels off."),
    ("confident", "Confident", "The share of visible points whose confidence is at least 60%."),
];

const AMOUNTS: [(&str, &str, &str); 8] = [
    (
        "pixel_error",
        "Error in pixels",
        "The mean distance from a predicted point to the labelled one.",
    ),
    ("median_error", "Median error", "Half of the points are off by no more than this, in pixels."),
    ("confident_error", "Error when confident", "The mean distance among the confident points."),
    ("mse", "Mean squared error", "Measured with the image running from -1 to 1. Lower is better."),
    (
        "rmse",
        "Typical error",
        "How far off a prediction is, in the value's own unit: the root of the mean squared error.",
    ),
    (
        "r2",
        "R²",
        "The share of the variation that the model explains. 1 is perfect, and 0 is no better than predicting the mean.",
    ),
    ("train_loss", "Training loss", "The error on the images that the model learns from."),
    ("valid_loss", "Validation loss", "The error on images that the model does not learn from."),
];

impl<'a> Metric<'a> {
    pub fn named(name: &'a str) -> Self {
        let known = SHARES.iter().chain(&AMOUNTS).find(|metric| metric.0 == name);
        let &(_, title, meaning) = known.unwrap_or(&(name, name, ""));
        Self { name, title, meaning, is_share: SHARES.iter().any(|metric| metric.0 == name) }
    }

    pub fn text(self, value: f64) -> String {
        if self.is_share { percent(value, 1) } else { number(value) }
    }

    /// Writes a share with one digit more than [`Self::text`] does, as the commands print it.
    pub fn exact_text(self, value: f64) -> String {
        if self.is_share { percent(value, 2) } else { number(value) }
    }

    /// Gives text such as "accuracy 97.52%".
    pub fn with_value(self, value: f64) -> String {
        format!("{self} {}", self.exact_text(value))
    }
}

/// The title as it stands within a sentence, where only an abbreviation keeps its capital.
impl fmt::Display for Metric<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut letters = self.title.chars();
        match (letters.next(), letters.as_str()) {
            (Some(first), rest) if rest.starts_with(char::is_lowercase) => {
                write!(f, "{}{rest}", first.to_lowercase())
            }
            _ => f.write_str(self.title),
        }
    }
}
