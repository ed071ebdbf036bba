//! The chance that new images break a promise which was made on these.
//!
//! Of `n` independent images, let a threshold lie beyond all but `e`. Whatever the scores'
//! distribution, the share of all images that it gets wrong is then Beta(e + 1, n - e), so its
//! mistakes on a new set are beta-binomial. That allows for the luck of both sets.

/// Keeps a product such as (1 - 0.9) x 10 from falling short of its whole number.
const SLACK: f64 = 1e-9;
/// The search for enough images ends here, since no number of them promises a share of 1.
pub const MOST_IMAGES: usize = 1 << 20;

/// Some images, of which a threshold gets `mistakes` wrong.
#[derive(Clone, Copy)]
pub struct Record {
    pub images: usize,
    pub mistakes: usize,
    /// The number of independent images that would say as much.
    pub independent: f64,
}

impl Record {
    /// The chance that less than `share` of a new set of like size is right.
    pub fn risk(self, share: f64) -> f64 {
        let count = self.independent;
        let mistakes = self.mistakes as f64 * count / self.images as f64;
        let tolerance = 1.0 - share;
        let allowed = (tolerance * count + SLACK).floor();
        // Mistakes are whole, so the hardest new set is the largest that allows no more of them.
        let hardest = ((allowed + 1.0 - SLACK) / tolerance).ceil() - 1.0;
        let trials = hardest.min((2.0 * count).floor());
        1.0 - beta_binomial_cdf(allowed as usize, trials as usize, mistakes + 1.0, count - mistakes)
    }
}

/// How many independent images promise `share` at this `risk`, if all of them are right.
pub fn fewest_images(share: f64, risk: f64) -> Option<usize> {
    let are_too_few =
        |images| Record { images, mistakes: 0, independent: images as f64 }.risk(share) > risk;
    let mut powers = (0..=MOST_IMAGES.ilog2()).map(|power| 1 << power);
    let enough = powers.find(|&images| !are_too_few(images))?;
    let counts: Vec<_> = (1..enough).collect();
    Some(1 + counts.partition_point(|&images| are_too_few(images)))
}

/// The chance of at most `most` successes in `trials` whose rate is Beta(`alpha`, `beta`).
fn beta_binomial_cdf(most: usize, trials: usize, alpha: f64, beta: f64) -> f64 {
    if most >= trials {
        return 1.0;
    }
    if beta <= 0.0 {
        return 0.0;
    }
    // The first terms underflow in a large set, so each follows from the last in logarithms.
    let failure = |earlier: usize| (beta + earlier as f64) / (alpha + beta + earlier as f64);
    let mut log_term: f64 = (0..trials).map(|earlier| failure(earlier).ln()).sum();
    let mut total = 0.0;
    for successes in 0..=most {
        total += log_term.exp();
        let failures = (trials - successes) as f64;
        let successes = successes as f64;
        log_term +=
            (failures / (successes + 1.0) * (alpha + successes) / (beta + failures - 1.0)).ln();
    }
    total.min(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_risk_is_that_of_ranking_old_and_new_images_together() {
        let risk = |images, mistakes, share| {
            Record { images, mistakes, independent: images as f64 }.risk(share)
        };
        // 99 new images may have 4 mistakes, so the 5 worst of all 179 must not all be new.
        let all_new: f64 =
            (0..5).map(|rank| f64::from(99 - rank) / f64::from(179 - rank)).product();
        assert!((risk(80, 0, 0.95) - all_new).abs() < 1e-12);
        // 3 new images may have 1 mistake, and half of the 20 orders have two among the worst 3.
        assert!((risk(3, 1, 0.5) - 0.5).abs() < 1e-12);
        // A large set that is just on the mark is as likely to be followed by a worse one.
        assert!((risk(100_000, 5000, 0.95) - 0.5).abs() < 0.01);
        assert_eq!(risk(10, 10, 0.5), 1.0);
    }

    #[test]
    fn a_higher_share_takes_more_images_and_none_are_enough_for_all() {
        let fewest = [0.9, 0.95, 0.99, 1.0].map(|share| fewest_images(share, 0.05));
        assert_eq!(fewest, [Some(40), Some(80), Some(408), None]);
    }
}
