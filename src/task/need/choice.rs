//! Where to cut one label's ranked images so that a need holds, and the threshold that cuts there.

use std::ops::Range;

use super::risk::{MOST_IMAGES, Record, fewest_images};
use super::{Need, Share};
use crate::task::Groups;
use crate::task::statistics::{largest, mean};

/// A promise may have at most this chance of being broken by a new set of images.
const RISK: f64 = 0.05;
/// Each cut that is tried for a precision admits this many times the images of the one before.
const GROWTH: f64 = 1.005;
/// The scale of a label's lower tail is taken to be at least this, in log-odds.
const LEAST_SCALE: f64 = 1.0;
/// A threshold with no image below it gets this much room, in log-odds.
const ROOM: f64 = 0.2;

pub struct Choice {
    pub threshold: f64,
    pub shortfall: Option<Shortfall>,
}

/// Why a need cannot be promised.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shortfall {
    /// How many independent images have the label.
    pub independent: usize,
    /// How many a promise takes if the model makes no mistake, or `None` if no number would do.
    pub needed: Option<usize>,
}

/// An image for which it is known whether it has the label.
struct Ranked {
    image: usize,
    log_odds: f64,
    has_label: bool,
}

/// Takes each image's probability, and whether it has the label. Returns `None` if no image does.
pub fn choose(
    need: Need,
    images: impl Iterator<Item = (f64, Option<bool>)>,
    groups: &Groups,
) -> Option<Choice> {
    let known = images.enumerate().filter_map(|(image, (probability, has_label))| {
        Some(Ranked { image, log_odds: log_odds(probability), has_label: has_label? })
    });
    let mut ranked: Vec<_> = known.collect();
    ranked.sort_by(|a, b| b.log_odds.total_cmp(&a.log_odds));
    let positives: Vec<_> = ranked.iter().filter(|image| image.has_label).collect();
    let independent = groups.effective_count_of(positives.iter().map(|ranked| ranked.image));
    let label = Label { ranked: &ranked, positives, independent };
    (!label.positives.is_empty()).then(|| match need {
        Need::MinRecall(Share(share)) => label.for_recall(share),
        Need::MinPrecision(Share(share)) => label.for_precision(share, groups),
    })
}

/// One label's images, the likeliest first.
struct Label<'a> {
    ranked: &'a [Ranked],
    positives: Vec<&'a Ranked>,
    /// The number of independent images that would say as much as `positives`.
    independent: f64,
}

impl Label<'_> {
    fn for_recall(&self, share: f64) -> Choice {
        let images = self.positives.len();
        let record = |mistakes| Record { images, mistakes, independent: self.independent };
        let misses: Vec<_> = (0..images).collect();
        let safe = misses.partition_point(|&misses| record(misses).risk(share) <= RISK);
        let last_found = self.positives[images - safe.max(1)].log_odds;
        let gap = self.gap_below(last_found);
        if safe > 0 {
            return Choice { threshold: threshold_within(gap), shortfall: None };
        }
        // If the tail is exponential, the lowest of as many images as a promise takes would be
        // expected this far below the lowest of these.
        let needed = fewest_images(share, RISK);
        let lacking = (needed.unwrap_or(MOST_IMAGES) as f64 / self.independent).max(1.0);
        let end = last_found - self.tail_scale() * lacking.ln();
        let threshold = threshold_within(gap.start.min(end - ROOM)..end);
        Choice { threshold, shortfall: Some(self.shortfall(needed)) }
    }

    /// Precision may rise or fall with the threshold, and some of many cuts would pass by luck. So
    /// the cuts share the risk, by Wiens's fallback procedure: they are tried from the top, a cut
    /// that passes hands its risk on to the next, and one that fails has spent it. Half of what is
    /// left is added at the first cut that could pass, and again whenever the images have doubled.
    fn for_precision(&self, share: f64, groups: &Groups) -> Choice {
        let cuts = self.cuts(groups);
        let risks: Vec<_> = cuts.iter().map(|cut| cut.risk(share)).collect();
        let needed = fewest_images(share, RISK / 2.0);
        let mut restart = needed.map_or(f64::INFINITY, |images| images as f64);
        let mut reserve = RISK;
        let mut budget = 0.0;
        let mut passed = None;
        for (cut, &risk) in cuts.iter().zip(&risks) {
            if cut.independent >= restart {
                restart = 2.0 * cut.independent;
                reserve /= 2.0;
                budget += reserve;
            }
            if budget > 0.0 && risk <= budget {
                passed = Some(cut);
            } else {
                budget = 0.0;
            }
        }
        let safety: Vec<_> = risks.iter().map(|risk| -risk).collect();
        let cut = passed.unwrap_or(&cuts[largest(&safety)]);
        // The wrong images at a cut's end find nothing, so the threshold goes above them.
        let found = (cut.images - cut.mistakes).max(1);
        Choice {
            threshold: threshold_within(self.gap_below(self.positives[found - 1].log_odds)),
            shortfall: passed.is_none().then(|| self.shortfall(needed)),
        }
    }

    /// The images above each of some falling thresholds, which do not depend on the annotations.
    fn cuts(&self, groups: &Groups) -> Vec<Record> {
        let counts = groups.running_effective_counts(self.ranked.iter().map(|ranked| ranked.image));
        let mut cuts = Vec::<Record>::new();
        let mut mistakes = 0;
        for ((images, ranked), independent) in (1..).zip(self.ranked).zip(counts) {
            mistakes += usize::from(!ranked.has_label);
            let is_due =
                cuts.last().is_none_or(|last| images as f64 >= GROWTH * last.images as f64);
            let next = self.ranked.get(images);
            if next.is_none_or(|next| is_due && next.log_odds < ranked.log_odds) {
                cuts.push(Record { images, mistakes, independent });
            }
        }
        cuts
    }

    /// The log-odds between which a threshold admits all images down to `lowest`, and as many more
    /// as it can without a false alarm.
    fn gap_below(&self, lowest: f64) -> Range<f64> {
        let mut end = lowest;
        let rest = &self.ranked[self.ranked.partition_point(|image| image.log_odds >= lowest)..];
        for tied in rest.chunk_by(|a, b| a.log_odds == b.log_odds) {
            if tied.iter().any(|image| !image.has_label) {
                return tied[0].log_odds..end;
            }
            end = tied[0].log_odds;
        }
        end - ROOM..end
    }

    /// How far the lower half of the label's images lie below the middle one, on average.
    fn tail_scale(&self) -> f64 {
        let middle = (self.positives.len() - 1) / 2;
        let top = self.positives[middle].log_odds;
        let depths = self.positives[middle + 1..].iter().map(|image| top - image.log_odds);
        mean(depths).unwrap_or(0.0).max(LEAST_SCALE)
    }

    fn shortfall(&self, needed: Option<usize>) -> Shortfall {
        Shortfall { independent: self.independent as usize, needed }
    }
}

/// The result is finite even for a probability of 0 or 1.
fn log_odds(probability: f64) -> f64 {
    let probability = probability.clamp(f64::MIN_POSITIVE, 1.0 - 1e-12);
    (probability / (1.0 - probability)).ln()
}

/// A probability with few digits in the middle half of `gap`, which is in log-odds. It is then
/// printed in full, and clear of the images on both sides, whose scores vary a little by machine.
fn threshold_within(gap: Range<f64>) -> f64 {
    let middle = gap.start.midpoint(gap.end);
    let exact = 1.0 / (1.0 + (-middle).exp());
    let is_near = |rounded: &f64| {
        *rounded < 1.0 && (log_odds(*rounded) - middle).abs() <= (gap.end - gap.start) / 4.0
    };
    let mut rounded = (1..16).filter_map(|digits| format!("{exact:.digits$e}").parse().ok());
    rounded.find(is_near).unwrap_or(exact)
}
