//! The values of some metrics, by name.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Named figures in the order in which they are shown.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metrics(Vec<(String, f64)>);

impl Metrics {
    pub fn new<'a>(figures: impl IntoIterator<Item = (&'a str, f64)>) -> Self {
        Self(figures.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        self.0.iter().map(|(name, value)| (name.as_str(), *value))
    }

    pub fn get(&self, name: &str) -> Option<f64> {
        self.iter().find(|figure| figure.0 == name).map(|figure| figure.1)
    }

    /// Whether less of the metric called `name` is better.
    pub fn is_error(name: &str) -> bool {
        matches!(name, "valid_loss" | "mse" | "rmse") || name.ends_with("_error")
    }

    pub(super) fn prepend(&mut self, name: &str, value: f64) {
        self.0.insert(0, (name.to_owned(), value));
    }
}

impl Serialize for Metrics {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Metrics {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // This map keeps its order.
        let figures = serde_json::Map::deserialize(deserializer)?.into_iter();
        let figures = figures
            .map(|(name, value)| Ok((name, f64::deserialize(value).map_err(D::Error::custom)?)));
        figures.collect::<Result<_, _>>().map(Self)
    }
}
