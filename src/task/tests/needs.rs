//! Thresholds for a need, chosen on half of a simulated validation set and held to the other half.

use rand::RngExt;
use rand_distr::StandardNormal;
use serde_json::json;

use super::*;
use crate::random::{Purpose, generator};

const LABEL: &str = "a";
const DRAWS: u64 = 100;

fn recall(share: f64) -> Need {
    Need::MinRecall(share.try_into().unwrap())
}

fn precision(share: f64) -> Need {
    Need::MinPrecision(share.try_into().unwrap())
}

fn multi_label() -> TaskSpec {
    serde_json::from_value(json!({"multi-label": {"labels": [LABEL], "threshold": 0.5}})).unwrap()
}

fn single_label() -> TaskSpec {
    let task = json!({"labels": [LABEL, "b", "c"], "label_smoothing": 0.0});
    serde_json::from_value(json!({"single-label": task})).unwrap()
}

fn annotation(has_label: bool) -> Annotation {
    Annotation::Labels(Vec::from_iter(has_label.then(|| LABEL.to_owned())))
}

/// Each image's logit for [`LABEL`], and whether it has it.
struct Half {
    cells: Vec<(f32, bool)>,
    /// How many images in a row are one group.
    copies: usize,
}

impl Half {
    /// About half of the `groups` have the label, and their logits lie `distance` deviations above
    /// the others'.
    fn draw(position: [u64; 2], groups: usize, copies: usize, distance: f32) -> Self {
        let mut random = generator(0, Purpose::Demo, position);
        let group = |_| {
            let has_label = random.random_bool(0.5);
            let noise: f32 = random.sample(StandardNormal);
            vec![(noise + distance * (f32::from(has_label) - 0.5), has_label); copies]
        };
        Self { cells: (0..groups).flat_map(group).collect(), copies }
    }

    fn sweep(&self, need: Need) -> NeedSweep {
        let images = Images::new(self.cells.iter().map(|cell| annotation(cell.1)));
        let outputs: Vec<_> = self.cells.iter().map(|cell| cell.0).collect();
        let groups = Groups::new((0..outputs.len()).map(|image| image / self.copies));
        let evidence = Evidence { groups, ..images.evidence(&outputs) };
        NeedSweep::new(&multi_label(), &evidence, LABEL, need).unwrap()
    }

    fn counts(&self, threshold: Threshold) -> Counts {
        let outcome =
            |&(logit, has_label): &(f32, bool)| (loss::sigmoid(logit) > threshold.get(), has_label);
        counts::Outcomes::new(self.cells.iter().map(outcome)).counts()
    }
}

/// What thresholds did on the halves that had no part in choosing them.
struct Trials {
    /// The share of the draws in which the need was promised.
    promised: f64,
    counts: Vec<Counts>,
}

impl Trials {
    fn run(need: Need, groups: usize, copies: usize, distance: f32) -> Self {
        let trial = |draw| {
            let [seen, new] = [0, 1].map(|half| Half::draw([draw, half], groups, copies, distance));
            let chosen = seen.sweep(need).chosen;
            (f64::from(chosen.promised), new.counts(chosen.threshold))
        };
        let (promised, counts): (Vec<f64>, _) = (0..DRAWS).map(trial).unzip();
        let trials = Self { promised: statistics::mean(promised.into_iter()).unwrap(), counts };
        println!(
            "{need}, {groups} groups of {copies}: promised {:.2}, recall {:.3}, precision {:.3}",
            trials.promised,
            trials.mean(Counts::recall),
            trials.mean(Counts::precision),
        );
        trials
    }

    fn mean(&self, figure: impl Fn(Counts) -> f64) -> f64 {
        statistics::mean(self.counts.iter().copied().map(figure)).unwrap()
    }

    #[track_caller]
    fn assert_reach(&self, figure: fn(Counts) -> f64, share: f64) {
        let held = self.mean(|counts| f64::from(figure(counts) >= share));
        println!("  held in {held:.2} of the draws");
        assert!(held >= 0.9, "{share} was reached in {held} of the draws");
    }
}

#[test]
fn a_promised_recall_holds_on_the_other_half_and_is_not_needlessly_high() {
    for (groups, highest) in [(220, 0.997), (500, 0.99), (2000, 0.975)] {
        let trials = Trials::run(recall(0.95), groups, 1, 3.0);
        assert_eq!(trials.promised, 1.0);
        trials.assert_reach(Counts::recall, 0.95);
        assert!(trials.mean(Counts::recall) < highest);
    }
}

#[test]
fn on_too_few_images_a_recall_is_not_promised_but_mostly_holds_and_still_sorts() {
    for groups in [20, 50, 100] {
        let trials = Trials::run(recall(0.95), groups, 1, 4.0);
        assert_eq!(trials.promised, 0.0);
        trials.assert_reach(Counts::recall, 0.95);
        // Giving every image the label would have a precision of a half.
        assert!(trials.mean(Counts::precision) > 0.65);
    }
}

#[test]
fn a_promised_precision_holds_on_the_other_half_and_keeps_most_of_the_recall() {
    // At a precision of just 0.9, this model's recall is 0.96.
    for (groups, least_recall) in [(400, 0.7), (2000, 0.9)] {
        let trials = Trials::run(precision(0.9), groups, 1, 3.0);
        assert!(trials.promised > 0.9);
        trials.assert_reach(Counts::precision, 0.9);
        assert!(trials.mean(Counts::recall) > least_recall);
    }
}

#[test]
fn the_search_does_not_find_a_precision_that_no_threshold_has() {
    // Guessing has a precision of 0.5, and among many thresholds some would seem to have more.
    assert!(Trials::run(precision(0.52), 500, 1, 0.0).promised <= 0.05);
}

#[test]
fn one_sure_false_alarm_does_not_end_the_search_for_a_precision() {
    let mut half = Half::draw([0, 0], 2000, 1, 6.0);
    half.cells[0] = (20.0, false);
    let sweep = half.sweep(precision(0.95));
    assert!(sweep.chosen.promised && sweep.best.counts.recall() > 0.99);
}

#[test]
fn the_images_of_a_group_count_once() {
    for need in [recall(0.95), precision(0.9)] {
        for groups in [60, 600] {
            let [alone, grouped] =
                [1, 5].map(|copies| Half::draw([0, 0], groups, copies, 3.0).sweep(need));
            assert_eq!(alone.chosen.promised, groups == 600);
            assert_eq!(alone.shortfall, grouped.shortfall);
            assert!((alone.best.counts.recall() - grouped.best.counts.recall()).abs() < 0.01);
        }
    }
}

#[test]
fn images_whose_label_is_unknown_take_no_part() {
    let half = Half::draw([0, 0], 300, 1, 3.0);
    let masked = Annotation::PartlyKnown { labels: Vec::new(), unknown: vec![LABEL.into()] };
    let known = half.cells.iter().map(|cell| annotation(cell.1));
    let images = Images::new(known.chain(vec![masked; 100]));
    let outputs: Vec<_> = half.cells.iter().map(|cell| cell.0).chain([9.0; 100]).collect();
    for need in [recall(0.95), precision(0.9)] {
        let sweep = NeedSweep::new(&multi_label(), &images.evidence(&outputs), LABEL, need);
        assert_eq!(sweep.unwrap().chosen, half.sweep(need).chosen);
    }
}

#[test]
fn tied_and_saturated_scores_give_a_threshold_that_finds_the_label() {
    for [with, without] in [[0.0, 0.0], [100.0, 90.0], [100.0, -100.0], [-90.0, -100.0]] {
        let cells = (0..400).map(|at| if at % 2 == 0 { (with, true) } else { (without, false) });
        let half = Half { cells: cells.collect(), copies: 1 };
        assert_eq!(half.sweep(recall(0.95)).best.counts.recall(), 1.0);
        let sweep = half.sweep(precision(0.9));
        assert_eq!(sweep.chosen.promised, sweep.best.counts.precision() == 1.0);
    }
}

#[test]
fn a_class_is_the_answer_exactly_when_it_passes_its_threshold() {
    let answer = |threshold: f64, probabilities: [f32; 3]| {
        let mut spec = json!(single_label());
        spec["single-label"]["need"] = json!({
            "label": LABEL, "threshold": threshold, "need": recall(0.9), "promised": true, "images": "",
        });
        let task = serde_json::from_value::<TaskSpec>(spec).unwrap().build().unwrap();
        task.predict(&probabilities.map(f32::ln), &Images::new([]).view).caption()
    };
    assert_eq!(answer(0.1, [0.15, 0.05, 0.8]), LABEL);
    assert_eq!(answer(0.2, [0.15, 0.05, 0.8]), "c");
    assert_eq!(answer(0.9, [0.8, 0.15, 0.05]), "b");
}

#[test]
fn a_need_outlasts_a_sweep_and_is_scored_at_its_own_threshold_with_a_note() {
    let half = Half::draw([0, 0], 300, 1, 2.0);
    let images = Images::new(half.cells.iter().map(|cell| annotation(cell.1)));
    let outputs: Vec<_> = half.cells.iter().map(|cell| cell.0).collect();
    let evidence = images.evidence(&outputs);
    let need = half.sweep(recall(0.95));
    let swept = Sweep::new(&need.tuned, &evidence, SweepMetric::Accuracy, false).unwrap().tuned;
    assert_eq!(swept.thresholds(), Some(vec![need.chosen.threshold.get()]));

    let scores = evidence.assess(&swept).unwrap();
    assert_eq!(scores.breakdown[0].counts, need.best.counts);
    let is_flattered = |scores: Scores| scores.notes.concat().contains("flatter");
    assert!(is_flattered(scores));
    assert!(!is_flattered(Evidence { id: "others".into(), ..evidence }.assess(&swept).unwrap()));
}

#[test]
fn a_label_that_no_image_or_no_model_has_is_refused() {
    let images = Images::new([annotation(false), annotation(false)]);
    let refusal = |label| {
        let sweep = NeedSweep::new(&multi_label(), &images.evidence(&[0.0; 2]), label, recall(0.9));
        sweep.err().unwrap().to_string()
    };
    assert!(refusal(LABEL).contains("no validation image has \"a\""));
    assert!(refusal("A").contains("no label \"A\", only \"a\""));

    let mut damaged = json!(Half::draw([0, 0], 20, 1, 3.0).sweep(recall(0.9)).tuned);
    damaged["multi-label"]["needs"][0]["label"] = json!("absent");
    assert!(serde_json::from_value::<TaskSpec>(damaged).unwrap().build().is_err());
}
