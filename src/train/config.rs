//! The `[train]` table, and the stages that its shorthand stands for.

use serde::{Deserialize, Serialize};

use super::stage::{Divisor, Rate, Rates, Share, Stage};
use crate::model::{Arch, HeadKind};
use crate::optim::Constants;
use crate::task::BadKey;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Schedule {
    /// fastai's `fine_tune`: a frozen stage, then an unfrozen one at lower rates.
    #[default]
    FineTune,
    /// fastai's `fit_one_cycle`.
    OneCycle,
}

/// The optional keys from `schedule` to `lr` are shorthand for `stages`. Beside a list of stages,
/// only `epochs` may be given, and sets the length of the main one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TrainConfig {
    pub batch_size: usize,
    pub schedule: Option<Schedule>,
    pub freeze_epochs: Option<u32>,
    pub epochs: Option<u32>,
    pub frozen: Option<bool>,
    pub lr: Option<Rate>,
    pub weight_decay: f64,
    /// Adam's epsilon damps the steps of weights whose gradients are smaller.
    pub epsilon: f64,
    pub checkpoint_seconds: f64,
    /// Ends with the weights of the epoch whose validation loss was lowest.
    pub keep_best: bool,
    /// Ends a stage after this many epochs without a new lowest validation loss.
    pub patience: Option<u32>,
    /// Cross-validates where a drawn validation side would have fewer images than this.
    pub cross_validate_below: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<Stage>,
}

impl Default for TrainConfig {
    fn default() -> Self {
        Self {
            batch_size: 64,
            schedule: None,
            freeze_epochs: None,
            epochs: None,
            frozen: None,
            lr: None,
            weight_decay: 0.01,
            epsilon: 1e-5,
            checkpoint_seconds: 60.0,
            keep_best: false,
            patience: None,
            cross_validate_below: None,
            stages: Vec::new(),
        }
    }
}

fn require(holds: bool, key: &str, reason: &'static str) -> Result<(), BadKey> {
    holds.ok_or_else(|| BadKey::new(key, reason))
}

/// The shorthand with its defaults filled in.
struct Shorthand {
    schedule: Schedule,
    freeze_epochs: u32,
    epochs: u32,
    frozen: bool,
    lr: Rate,
}

impl TrainConfig {
    /// Checks the keys, and writes out all that they imply, so that a saved config does not depend
    /// on defaults.
    pub fn resolve(&mut self, arch: Arch, head: HeadKind) -> Result<(), BadKey> {
        if let Some(main) = self.main_stage()
            && let Some(epochs) = self.epochs.take()
        {
            self.stages[main].epochs = Some(epochs);
            self.stages[main].after_gain = None;
            self.insist_on(main);
        }
        self.check_stages(arch)?;
        self.check()?;
        self.fill_defaults();
        self.stages.iter_mut().for_each(|stage| stage.fill_defaults(head == HeadKind::Linear));
        Ok(())
    }

    /// Makes the stage at this position run and count, unless it waits for a gain. If it was a trial,
    /// the stages that waited for its verdict are switched off.
    pub fn insist_on(&mut self, position: usize) {
        let Some((stage, later)) = self.stages.get_mut(position..).and_then(<[_]>::split_first_mut)
        else {
            return;
        };
        if stage.after_gain.is_none() {
            stage.if_needed = false;
            if stage.trial.take().is_some() {
                later
                    .iter_mut()
                    .filter(|it| it.after_gain.is_some())
                    .for_each(|it| it.epochs = Some(0));
            }
        }
    }

    /// Whether the validation images have a say in which weights are saved.
    pub fn is_steered_by_validation(&self) -> bool {
        let stages = self.stages(None);
        let first_trial = stages.iter().position(|stage| stage.trial.is_some());
        let is_optional = stages[..first_trial.map_or(stages.len(), |index| index + 1)]
            .iter()
            .any(|stage| stage.after_gain.is_some());
        self.keep_best || self.patience.is_some() || is_optional
    }

    /// The main stage is the first of the longest. It is a probe only if all stages are.
    fn main_stage(&self) -> Option<usize> {
        let rank = |stage: &Stage| (!stage.probe, stage.epochs());
        (0..self.stages.len()).rev().max_by_key(|&position| rank(&self.stages[position]))
    }

    fn check_stages(&self, arch: Arch) -> Result<(), BadKey> {
        for (position, stage) in self.stages.iter().enumerate() {
            let key = |name: &str| format!("stages.{position}.{name}");
            require(
                stage.probe || stage.epochs.is_some(),
                &key("epochs"),
                "is missing; only a probe can go without",
            )?;
            require(
                stage.probe || stage.lr.is_some(),
                &key("lr"),
                "is missing; only a probe can go without",
            )?;
            require(
                stage.blocks.is_none() || arch.is_transformer(),
                &key("blocks"),
                "counts a transformer's blocks, and `model.arch` is a ResNet; `train --data DIR \
                 --set model.arch=...` has a recipe for those",
            )?;
            require(
                !stage.probe || stage.blocks.is_none(),
                &key("blocks"),
                "has no meaning in a probe, where no block learns",
            )?;
            require(
                !stage.probe || stage.trial.is_none(),
                &key("trial"),
                "has no meaning in a probe",
            )?;
        }
        Ok(())
    }

    fn check(&self) -> Result<(), BadKey> {
        require(
            self.batch_size >= 2,
            "batch_size",
            "must be 2 or more: a batch of one image cannot be normalised",
        )?;
        for (key, value) in
            [("weight_decay", self.weight_decay), ("checkpoint_seconds", self.checkpoint_seconds)]
        {
            require(value.is_finite() && value >= 0.0, key, "must be a number of 0 or more")?;
        }
        require(
            self.epsilon.is_finite() && self.epsilon >= 1e-20,
            "epsilon",
            "must be a small number above 0, such as 1e-8",
        )?;
        require(self.patience != Some(0), "patience", "must be 1 or more")?;
        for (key, given) in [
            ("freeze_epochs", self.freeze_epochs.is_some()),
            ("lr", self.lr.is_some()),
            ("schedule", self.schedule.is_some()),
            ("frozen", self.frozen.is_some()),
        ] {
            require(
                !given || self.stages.is_empty(),
                key,
                "is shorthand for a list of stages and cannot be mixed with `train.stages`; \
                 give each stage its own, as in `train.stages.1.lr` for the second \
                 (`onecycle init DIR` prints the stages of the default recipe)",
            )?;
        }
        if self.shorthand().schedule == Schedule::FineTune {
            require(
                self.frozen.is_none(),
                "frozen",
                "belongs to schedule = \"one-cycle\"; \"fine-tune\" is frozen for `freeze_epochs`",
            )?;
            require(
                !matches!(self.lr, Some(Rate::PerGroup(_))),
                "lr",
                "\"fine-tune\" derives each group's rate from one number; \
                 for a list, use schedule = \"one-cycle\" or `train.stages`",
            )?;
        }
        require(
            self.stages(None)
                .first()
                .is_none_or(|first| first.after_gain.is_none() && first.trial.is_none()),
            "stages",
            "the first stage cannot have `after_gain` or `trial`, since none comes before it",
        )?;
        let key = if self.stages.is_empty() { "epochs" } else { "stages" };
        require(!self.stages(None).is_empty(), key, "the run needs at least one epoch")
    }

    pub(super) fn optimiser(&self) -> Constants {
        Constants { weight_decay: self.weight_decay as f32, epsilon: self.epsilon as f32 }
    }

    /// The dotted key of the rate that the rate finder searches for.
    pub fn key_of_found_rate(&self) -> String {
        self.key_of(self.first_with_rate().unwrap_or(0), "lr")
    }

    /// The first of [`Self::stages`] that takes steps.
    pub(super) fn first_with_rate(&self) -> Option<usize> {
        self.stages(None).iter().position(|stage| !stage.is_solved())
    }

    fn fill_defaults(&mut self) {
        if self.stages.is_empty() {
            let shorthand = self.shorthand();
            self.schedule = Some(shorthand.schedule);
            self.freeze_epochs = Some(shorthand.freeze_epochs);
            self.epochs = Some(shorthand.epochs);
            self.frozen = (shorthand.schedule == Schedule::OneCycle).then_some(shorthand.frozen);
            self.lr = Some(shorthand.lr);
        }
    }

    /// The run's stages, none of them empty. `found` is the rate finder's answer to
    /// `lr = "auto"`; until there is one, the schedule's default rate stands in.
    pub fn stages(&self, found: Option<f64>) -> Vec<Stage> {
        let mut stages = if self.stages.is_empty() {
            self.shorthand().stages(found).to_vec()
        } else {
            self.stages.clone()
        };
        stages.retain(|stage| stage.epochs() > 0);
        stages
    }

    /// The dotted key that sets `name`, "lr" or "epochs", for that one of [`Self::stages`].
    pub fn key_of(&self, stage: usize, name: &str) -> String {
        let mut running = self.stages.iter().enumerate().filter(|(_, stage)| stage.epochs() > 0);
        match running.nth(stage) {
            Some((position, _)) => format!("train.stages.{position}.{name}"),
            None => format!("train.{name}"),
        }
    }

    fn shorthand(&self) -> Shorthand {
        let schedule = self.schedule.unwrap_or_default();
        Shorthand {
            schedule,
            freeze_epochs: (self.freeze_epochs)
                .unwrap_or(u32::from(schedule == Schedule::FineTune)),
            epochs: self.epochs.unwrap_or(3),
            frozen: self.frozen.unwrap_or(false),
            lr: self.lr.unwrap_or(Rate::One(schedule.default_rate())),
        }
    }
}

impl Schedule {
    fn default_rate(self) -> f64 {
        match self {
            Self::FineTune => 2e-3,
            Self::OneCycle => 1e-3,
        }
    }
}

impl Shorthand {
    fn stages(&self, found: Option<f64>) -> [Stage; 2] {
        let rates = match self.lr {
            Rate::Auto => [found.unwrap_or(self.schedule.default_rate()); 3],
            Rate::One(rate) => [rate; 3],
            Rate::PerGroup(rates) => rates.0,
        };
        let stage = |epochs, frozen, rates| Stage {
            epochs: Some(epochs),
            frozen,
            lr: Some(Rates(rates)),
            ..Stage::default()
        };
        let base = rates[2];
        match self.schedule {
            Schedule::FineTune => [
                Stage {
                    pct_start: Share(0.99),
                    ..stage(self.freeze_epochs, true, [base / 10.0, base / 10.0, base])
                },
                Stage {
                    div: Divisor(5.0),
                    pct_start: Share(0.3),
                    ..stage(self.epochs, false, [base / 200.0, base / 20.0, base / 2.0])
                },
            ],
            Schedule::OneCycle => {
                [stage(self.freeze_epochs, true, rates), stage(self.epochs, self.frozen, rates)]
            }
        }
    }
}
