//! Intervals and tuned thresholds, on simulated models whose true scores are known.

use rand::RngExt;
use rand_distr::StandardNormal;

use super::*;
use crate::random::{Generator, Purpose, generator};
use crate::task::bootstrap::Weights;
use crate::task::ranking::Ranking;

fn random(seed: u64) -> Generator {
    generator(seed, Purpose::Demo, [0, 0])
}

/// A multi-label model and its validation set.
struct Simulation {
    spec: TaskSpec,
    images: Images,
    outputs: Vec<f32>,
}

impl Simulation {
    /// `cell` gives a label's logit for one image, and whether the image has it.
    fn new(
        images: usize,
        labels: usize,
        mut cell: impl FnMut(usize, usize) -> (f32, bool),
    ) -> Self {
        let names: Vec<_> = (0..labels).map(|label| format!("{label:03}")).collect();
        let mut outputs = Vec::new();
        let images = Images::new((0..images).map(|image| {
            let (logits, has): (Vec<_>, Vec<_>) =
                (0..labels).map(|label| cell(image, label)).unzip();
            outputs.extend(logits);
            let present = names.iter().zip(has).filter(|pair| pair.1);
            Annotation::Labels(present.map(|pair| pair.0.clone()).collect())
        }));
        let spec = TaskSpec::MultiLabel {
            labels: names,
            threshold: Threshold::default(),
            tuning: None,
            needs: Vec::new(),
        };
        Self { spec, images, outputs }
    }

    /// Each label's true logit is normal around `centre`, and the model's is off by `bias`.
    fn normal(
        seed: u64,
        images: usize,
        labels: usize,
        centre: f32,
        bias: fn(usize) -> f32,
    ) -> Self {
        let mut random = random(seed);
        Self::new(images, labels, |_, label| {
            let logit = centre + 2.0 * random.sample::<f32, _>(StandardNormal);
            (logit + bias(label), random.random_bool(loss::sigmoid(logit)))
        })
    }

    fn evidence(&self) -> Evidence<'_> {
        self.images.evidence(&self.outputs)
    }

    fn sweep(&self, metric: SweepMetric) -> Sweep {
        Sweep::new(&self.spec, &self.evidence(), metric, true).unwrap()
    }

    fn plain(&self, spec: &TaskSpec, metric: &str) -> f64 {
        self.images.score(spec, &self.outputs).unwrap().metrics.get(metric).unwrap()
    }
}

#[test]
fn thresholds_for_each_label_mend_biased_labels_on_new_images() {
    let bias = |label| [-2.0, 0.0, 2.0][label % 3];
    let [seen, new] = [0, 1].map(|seed| Simulation::normal(seed, 1500, 12, -2.0, bias));
    for (metric, name) in [(SweepMetric::Accuracy, "accuracy_multi"), (SweepMetric::F1, "f1_macro")]
    {
        let sweep = seen.sweep(metric);
        let shared = seen.spec.with_threshold(sweep.best.threshold.try_into().unwrap()).unwrap();
        let shipped = new.plain(&sweep.tuned, name);
        assert!(shipped > new.plain(&shared, name) + 0.02, "{name}");

        let promised = sweep.per_label.unwrap().cross_validated;
        assert!((promised - shipped).abs() < 0.015, "{name}: {promised} and {shipped}");
        assert!(promised < seen.plain(&sweep.tuned, name));
        let again = seen.evidence().assess(&sweep.tuned).unwrap();
        assert!(again.cross_validated);
        assert_eq!(again.metrics.get(name), Some(promised));

        let others =
            Evidence { id: "others".into(), ..new.evidence() }.assess(&sweep.tuned).unwrap();
        assert!(!others.cross_validated);
        assert_eq!(others.metrics.get(name), Some(shipped));
    }
}

#[test]
fn a_label_with_few_independent_images_keeps_the_shared_threshold() {
    // Label 0 has 3 images and label 1 has 30, which only a low threshold finds.
    let simulation = Simulation::new(200, 12, |image, label| {
        let has = image < [3, 30, 100][label.min(2)];
        (if label < 2 { -3.0 } else { 0.0 } + if has { 1.0 } else { -1.0 }, has)
    });
    let own = |groups| {
        let evidence = Evidence { groups, ..simulation.evidence() };
        let sweep = Sweep::new(&simulation.spec, &evidence, SweepMetric::F1, true).unwrap();
        let thresholds = sweep.tuned.thresholds().unwrap();
        (0..12).filter(|&label| thresholds[label] != sweep.best.threshold).collect::<Vec<_>>()
    };
    assert_eq!(own(Groups::new(0..200)), [1]);
    assert_eq!(own(Groups::new((0..200).map(|image| image / 10))), [0; 0]);
}

#[test]
fn a_threshold_chosen_from_noise_is_not_flattered() {
    let mut best = 0.0;
    let mut cross_validated = 0.0;
    for seed in 0..50 {
        let mut random = random(seed);
        let noise =
            Simulation::new(30, 1, |_, _| (random.random_range(-3.0..3.0), random.random()));
        let sweep = noise.sweep(SweepMetric::Accuracy);
        best += sweep.best.score / 50.0;
        cross_validated += sweep.cross_validated / 50.0;
    }
    assert!(best > 0.58 && (cross_validated - 0.5).abs() < 0.05, "{best} {cross_validated}");
}

#[test]
fn a_weight_counts_as_that_many_copies_of_an_image() {
    let mut random = random(0);
    let images: Vec<(f32, bool, u8)> = (0..60)
        .map(|_| (random.random_range(0..9_u8).into(), random.random(), random.random_range(0..4)))
        .collect();
    let copies = images.iter().flat_map(|&(score, has, count)| vec![(score, has); count.into()]);
    let expected = Ranking::new(copies.collect::<Vec<_>>().into_iter()).average_precision();
    let weights = Weights::fixed(images.iter().map(|image| image.2.into()));
    let ranking = Ranking::new(images.iter().map(|&(score, has, _)| (score, has)));
    assert_close("ap", ranking.resample(&weights).unwrap()[0], expected.unwrap());
}

#[test]
fn intervals_cover_the_truth_only_if_frames_are_resampled_by_person() {
    // Each of 8 people is recognised in a share from 50% to 100% of their 30 frames.
    let covered = |frames_together: usize| {
        let covers = |&seed: &u64| {
            let mut random = random(seed);
            let skills: [f64; 8] = std::array::from_fn(|_| random.random_range(0.5..1.0));
            let simulation =
                Simulation::new(240, 1, |frame, _| (1.0, random.random_bool(skills[frame / 30])));
            let groups = Groups::new((0..240).map(|frame| frame / frames_together));
            let task = simulation.spec.build().unwrap();
            let scores =
                task.measure(&simulation.outputs, &simulation.images.samples(), Some(&groups));
            let [low, high] = scores.unwrap().intervals.get("accuracy_multi").unwrap();
            (low..high).contains(&0.75)
        };
        (0..200).filter(covers).count()
    };
    assert!((180..200).contains(&covered(30)), "{}", covered(30));
    assert!(covered(1) < 160, "{}", covered(1));
}

#[test]
fn intervals_hold_their_estimate_among_many_rare_labels() {
    let simulation = Simulation::normal(0, 300, 300, -6.5, |_| 4.0);
    let scores = simulation.evidence().assess(&simulation.spec).unwrap();
    for name in ["accuracy_multi", "map", "f1_macro"] {
        let [low, high] = scores.intervals.get(name).unwrap();
        let estimate = scores.metrics.get(name).unwrap();
        assert!(low < estimate && estimate < high, "{name}: {low} {estimate} {high}");
    }
    assert_eq!(scores.intervals, simulation.evidence().assess(&simulation.spec).unwrap().intervals);
}

#[test]
fn the_other_tasks_have_the_intervals_of_theory() {
    const IMAGES: usize = 1600;
    let mut random = random(0);
    let mut normal = || (0..IMAGES).map(|_| random.sample(StandardNormal)).collect::<Vec<f64>>();
    let truths = normal();
    let errors = normal();
    let check = |spec: TaskSpec, images: Images, outputs: Vec<f32>, name, deviation: f64| {
        let scores = images.evidence(&outputs).assess(&spec).unwrap();
        let [low, high] = scores.intervals.get(name).unwrap();
        let ratio = (high - low) / (2.0 * 1.96 * deviation / (IMAGES as f64).sqrt());
        assert!((0.95..1.25).contains(&ratio), "{name}: {ratio}");
    };

    let labels = vec!["a".to_owned(), "b".to_owned()];
    let images = Images::new(vec![Annotation::Labels(labels[..1].to_vec()); IMAGES]);
    let spec = TaskSpec::SingleLabel { labels, label_smoothing: Smoothing::default(), need: None };
    check(spec, images, errors.iter().flat_map(|&e| [e as f32, 0.0]).collect(), "accuracy", 0.5);

    for (name, deviation) in [("rmse", 0.5_f64.sqrt()), ("r2", 2.0)] {
        let column = Column { name: "price".into(), centre: 0.0, scale: 10.0 };
        let images = Images::new(truths.iter().map(|&truth| Annotation::Values(vec![truth])));
        let outputs = truths.iter().zip(&errors).map(|(truth, error)| (truth + error) as f32);
        let spec = TaskSpec::Values { columns: vec![column], bounded: false };
        check(spec, images, outputs.collect(), name, deviation);
    }
}
