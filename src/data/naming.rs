//! Other data brought to a model's names: its labels' spelling, and its order of points or values.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, ensure};

use super::table::{key, quoted};
use super::{Annotation, Dataset};

impl Dataset {
    /// Spells each label as the model does, where only case or the marks between words differ.
    pub fn match_labels(&mut self, known: &[String]) -> Result<()> {
        let annotations = self.valid.iter().map(|&item| &self.items[item].annotation);
        let labels = annotations.flat_map(|it| it.labels().iter().chain(it.unknown()));
        let found: Vec<_> = labels.cloned().collect::<BTreeSet<_>>().into_iter().collect();
        let places = places(&found, known);
        require_mostly_same("labels", known, &found, &places)?;
        let spellings: HashMap<_, _> =
            found.iter().zip(places).filter_map(|(name, at)| Some((name, &known[at?]))).collect();
        for item in &mut self.items {
            item.annotation.respell(|label| spellings.get(label).copied().unwrap_or(label).clone());
        }
        Ok(())
    }

    /// Puts the points in the model's order. Returns the names of those that the data lacks, which
    /// are masked. If either the data or the model names no points, their order stays.
    pub fn match_points(&mut self, known: &[String]) -> Result<Vec<String>> {
        if known.is_empty() || self.point_names.is_empty() {
            return Ok(Vec::new());
        }
        // Tools differ in how they join the words of a name.
        let keys = |names: &[String]| names.iter().map(|name| key(name)).collect::<Vec<_>>();
        let places = places(&keys(known), &keys(&self.point_names));
        require_mostly_same("points", known, &self.point_names, &places)?;
        for item in &mut self.items {
            let points = item.annotation.points();
            item.annotation = Annotation::Points(places.iter().map(|&at| points[at?]).collect());
        }
        self.point_names = known.to_vec();
        let missing = known.iter().zip(places).filter(|(_, at)| at.is_none());
        Ok(missing.map(|(name, _)| name.clone()).collect())
    }

    /// Puts the values in the model's order, and drops those that it does not predict.
    pub fn match_values(&mut self, known: &[String]) -> Result<()> {
        let places: Vec<_> = places(known, &self.columns).into_iter().flatten().collect();
        ensure!(places.len() == known.len(), mismatch("values", known, &self.columns));
        for item in &mut self.items {
            let values = item.annotation.values();
            item.annotation = Annotation::Values(places.iter().map(|&at| values[at]).collect());
        }
        self.columns = known.to_vec();
        Ok(())
    }
}

/// Finds each of `names` in `others`: by its exact spelling, or else as the only loose match.
fn places(names: &[String], others: &[String]) -> Vec<Option<usize>> {
    // Other marks are kept, since `A+` is not `A-`.
    let loose = |name: &str| name.to_lowercase().replace(['_', '-'], " ");
    let exact: HashMap<_, _> = others.iter().zip(0..).collect();
    let mut alike = HashMap::new();
    for (at, other) in others.iter().enumerate() {
        alike.entry(loose(other)).and_modify(|only| *only = None).or_insert(Some(at));
    }
    names
        .iter()
        .map(|name| exact.get(name).copied().or_else(|| *alike.get(&loose(name))?))
        .collect()
}

/// Either side may have only some of the other's names.
fn require_mostly_same(
    what: &str,
    known: &[String],
    found: &[String],
    places: &[Option<usize>],
) -> Result<()> {
    let shared = places.iter().flatten().count();
    ensure!(2 * shared >= known.len().min(found.len()), mismatch(what, known, found));
    Ok(())
}

fn mismatch(what: &str, known: &[String], found: &[String]) -> String {
    format!(
        "the model predicts the {what} {}, but the data has {}; rename them in the data, or choose \
         another model",
        quoted(known),
        quoted(found)
    )
}
