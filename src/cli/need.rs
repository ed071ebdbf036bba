//! `onecycle sweep-threshold --label`: the flags of a need, and what its threshold costs.

use anyhow::Result;
use clap::ArgGroup;
use onecycle::task::{Effect, Metric, Need, NeedSweep, Share, Shortfall};
use serde_json::{Value, json};

use super::output;

#[derive(clap::Args)]
#[group(skip)]
#[command(group = ArgGroup::new("need").args(["min_recall", "min_precision"]).requires("label"))]
pub struct NeedArgs {
    /// Choose this label's threshold for --min-recall or --min-precision
    #[arg(long, value_name = "L", requires = "need")]
    #[arg(conflicts_with_all = ["metric", "per_label", "thresh", "reset"])]
    label: Option<String>,
    /// The least share of the label's images to find among new ones, such as 0.95
    #[arg(long, value_name = "R")]
    min_recall: Option<Share>,
    /// The least share of the new images that get the label which must really have it
    #[arg(long, value_name = "P")]
    min_precision: Option<Share>,
}

impl NeedArgs {
    /// The label, and what is needed of it.
    pub fn given(&self) -> Option<(&str, Need)> {
        let recall = self.min_recall.map(Need::MinRecall);
        self.label.as_deref().zip(recall.or(self.min_precision.map(Need::MinPrecision)))
    }
}

pub fn warnings(sweep: &NeedSweep) -> impl Iterator<Item = String> {
    let shortfall = sweep.shortfall.map(|Shortfall { independent, needed }| {
        let label = &sweep.chosen.label;
        let need = sweep.chosen.need;
        let reason = match needed {
            None => format!("any number of images is too few to promise {need}"),
            Some(needed) if independent < needed => format!(
                "too few images to promise {need}: that takes {needed} independent ones with \
                 {label:?}, and there are {independent}"
            ),
            Some(needed) => format!(
                "no threshold can promise {need}: that takes the {needed} likeliest independent \
                 images without a false alarm, or more images with few"
            ),
        };
        format!("{reason}. This threshold is the safest that these images suggest")
    });
    shortfall.into_iter().chain(sweep.caveats.iter().cloned())
}

pub fn as_json(sweep: &NeedSweep, saved: bool) -> Value {
    let figures = |effect: &Effect| {
        let mut figures = json!({
            "recall": effect.counts.recall(),
            "precision": effect.counts.precision(),
            "missed": effect.counts.false_negatives as u64,
            "false_alarms": effect.counts.false_positives as u64,
        });
        if let Some(accuracy) = effect.accuracy {
            figures["accuracy"] = json!(accuracy);
        }
        figures
    };
    let mut best = figures(&sweep.best);
    best["threshold"] = json!(sweep.chosen.threshold);
    json!({
        "label": sweep.chosen.label,
        "need": sweep.chosen.need,
        "promised": sweep.chosen.promised,
        "best": best,
        "current": figures(&sweep.current),
        "support": sweep.best.counts.support() as u64,
        "warnings": warnings(sweep).collect::<Vec<_>>(),
        "saved": saved,
    })
}

pub fn print(sweep: &NeedSweep) -> Result<()> {
    let chosen = &sweep.chosen;
    let label = &chosen.label;
    let need = chosen.need;
    let threshold = chosen.threshold;
    output::line(match chosen.promised {
        true => format!(
            "threshold {threshold} gives {label:?} {need} in 19 of 20 new sets of images like these"
        ),
        false => format!("threshold {threshold} for {label:?} aims at {need}, without a promise"),
    })?;
    let figure = |name, share| Metric::named(name).exact_text(share);
    let row = |name: String, Effect { counts, accuracy }: &Effect| {
        let cells = [
            name,
            figure("recall", counts.recall()),
            counts.defined_precision().map_or("-".into(), |share| figure("precision", share)),
            format!("{} of {}", counts.false_negatives, counts.support()),
            format!(
                "{} of {}",
                counts.false_positives,
                counts.false_positives + counts.true_negatives
            ),
        ];
        cells.into_iter().chain(accuracy.map(|share| figure("accuracy", share))).collect()
    };
    let mut header = vec!["on these images", "recall", "precision", "missed", "false alarms"];
    header.extend(sweep.best.accuracy.map(|_| "accuracy"));
    output::line("")?;
    output::table(
        &header,
        [row("until now".into(), &sweep.current), row(format!("at {threshold}"), &sweep.best)],
    )
}
