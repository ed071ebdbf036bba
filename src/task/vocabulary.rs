//! Labels by name, in the order of the head's outputs.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, bail, ensure};

use super::Sample;
use crate::data::Annotation;

pub struct Vocabulary {
    names: Vec<String>,
    indices: HashMap<String, usize>,
}

impl Vocabulary {
    pub fn new(names: &[String]) -> Result<Self> {
        let indices: HashMap<_, _> = names.iter().cloned().zip(0..).collect();
        ensure!(indices.len() == names.len(), "the model lists a label twice");
        Ok(Self { names: names.to_vec(), indices })
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// `None` for a label that no training image had.
    pub fn index(&self, name: &str) -> Option<usize> {
        self.indices.get(name).copied()
    }

    /// The labels among `samples` that no training image had, as a list for a message.
    pub fn unknown(&self, samples: &[Sample]) -> Result<Option<String>> {
        let mut unknown = distinct_labels(samples.iter().map(|sample| sample.annotation))?;
        unknown.retain(|name| self.index(name).is_none());
        Ok((!unknown.is_empty()).then(|| list(&unknown)))
    }

    /// The share of the images that have each label, among those for which that is known. It is
    /// held off 0 and 1 by half an image.
    pub fn shares(&self, images: &[&Annotation]) -> impl Iterator<Item = f64> {
        let mut counts = vec![[0.5, (images.len() + 1) as f64]; self.names().len()];
        for image in images {
            self.indices(image.labels()).for_each(|label| counts[label][0] += 1.0);
            self.indices(image.unknown()).for_each(|label| counts[label][1] -= 1.0);
        }
        counts.into_iter().map(|[present, known]| present / known)
    }

    /// Skips the `names` that no training image had.
    pub fn indices(&self, names: &[String]) -> impl Iterator<Item = usize> {
        names.iter().filter_map(|name| self.index(name))
    }

    pub fn csv_header(&self, first: &str) -> Vec<String> {
        let probabilities = self.names.iter().map(|name| format!("p({name})"));
        [first.to_owned()].into_iter().chain(probabilities).chain(["confidence".into()]).collect()
    }
}

pub fn labels_of(annotation: &Annotation) -> Result<&[String]> {
    match annotation {
        Annotation::Labels(labels) | Annotation::PartlyKnown { labels, .. } => Ok(labels),
        _ => bail!("the model predicts labels, but the data has none"),
    }
}

/// The labels are sorted by code point.
pub fn distinct_labels<'a>(
    annotations: impl Iterator<Item = &'a Annotation>,
) -> Result<Vec<String>> {
    let mut distinct = BTreeSet::new();
    for annotation in annotations {
        distinct.extend(labels_of(annotation)?);
    }
    Ok(distinct.into_iter().cloned().collect())
}

/// The first few names in quotes, and the number of the rest.
pub fn list(names: &[String]) -> String {
    const SHOWN: usize = 5;
    let quoted: Vec<_> = names.iter().take(SHOWN).map(|name| format!("{name:?}")).collect();
    match names.len().saturating_sub(SHOWN) {
        0 => quoted.join(", "),
        rest => format!("{} and {rest} more", quoted.join(", ")),
    }
}
