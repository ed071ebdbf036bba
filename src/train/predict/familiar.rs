//! What a model remembers of its training images, to tell them from strangers.

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use candle_core::{DType, Device, Tensor};
use serde::{Deserialize, Serialize};

/// The share of ordinary images that is meant to be marked. It leaves room for chance below the 1 in
/// 20 that users are promised.
const MARKED: f64 = 0.035;
/// Fewer unseen images say too little about the far end of their novelties.
const FEWEST_UNSEEN: usize = 30;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Familiar {
    /// The length of an embedding.
    width: usize,
    /// Some training images' embeddings, each scaled to fill a signed byte, in base64.
    examples: String,
    /// An image with a larger novelty is unfamiliar.
    limit: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Novelty {
    /// One minus the cosine to the nearest example.
    pub novelty: f32,
    pub unfamiliar: bool,
}

impl Familiar {
    /// Remembers some training images' `embeddings`, and sets the limit from each one's distance to
    /// its nearest neighbour in another of the `clusters`. Training pulls the images that a body
    /// learns from together, so the limit must also suit the first `unseen` ones, which it did not
    /// learn from.
    pub(in crate::train) fn new(
        embeddings: &Tensor,
        clusters: &[usize],
        unseen: usize,
    ) -> Result<Self> {
        let largest = embeddings.abs()?.max_keepdim(1)?.maximum(f32::MIN_POSITIVE)?;
        let levels = (embeddings.broadcast_div(&largest)? * 127.0)?.round()?.flatten_all()?;
        let bytes: Vec<_> = levels.to_vec1::<f32>()?.iter().map(|&it| it as i8 as u8).collect();
        let examples = BASE64_STANDARD.encode(bytes);
        let familiar = Self { width: embeddings.dim(1)?, examples, limit: 0.0 };

        let has_one_cluster = clusters.iter().all(|cluster| *cluster == clusters[0]);
        let novelty = |(image, cosines): (usize, Vec<f32>)| {
            let is_apart = |other: &usize| {
                *other != image && (has_one_cluster || clusters[*other] != clusters[image])
            };
            1.0 - (0..clusters.len())
                .filter(is_apart)
                .map(|other| cosines[other])
                .fold(-1.0, f32::max)
        };
        let cosines = familiar.cosines(embeddings)?.to_vec2()?;
        let novelties: Vec<_> = cosines.into_iter().enumerate().map(novelty).collect();
        let of_unseen = if unseen < FEWEST_UNSEEN { 0.0 } else { limit(&novelties[..unseen]) };
        Ok(Self { limit: limit(&novelties).max(of_unseen), ..familiar })
    }

    /// Judges each of [`Model::embedding`](crate::model::Model::embedding)'s rows.
    pub fn judge(&self, embeddings: &Tensor) -> Result<Vec<Novelty>> {
        let verdict = |cosine: f32| {
            let novelty = (1.0 - cosine).max(0.0);
            Novelty { novelty, unfamiliar: novelty > self.limit }
        };
        Ok(self.cosines(embeddings)?.max(1)?.to_vec1()?.into_iter().map(verdict).collect())
    }

    /// Returns the cosines as images x examples.
    fn cosines(&self, embeddings: &Tensor) -> Result<Tensor> {
        let bytes = BASE64_STANDARD.decode(&self.examples)?;
        ensure!(
            embeddings.dim(1)? == self.width && bytes.len().is_multiple_of(self.width),
            "the model's examples of its training images are damaged"
        );
        let values: Vec<_> = bytes.into_iter().map(|byte| f32::from(byte as i8)).collect();
        let length = |row: &[f32]| row.iter().map(|it| it * it).sum::<f32>().sqrt().max(1.0);
        let lengths = Tensor::from_iter(values.chunks(self.width).map(length), &Device::Cpu)?;
        let examples = Tensor::from_vec(values, ((), self.width), &Device::Cpu)?;
        Ok(embeddings.to_dtype(DType::F32)?.matmul(&examples.t()?)?.broadcast_div(&lengths)?)
    }
}

/// The novelty that a new image exceeds with a chance of [`MARKED`], if it is like these.
fn limit(novelties: &[f32]) -> f32 {
    let mut sorted = novelties.to_vec();
    sorted.sort_by(f32::total_cmp);
    let last = sorted.len() - 1;
    let beyond = MARKED * (sorted.len() + 1) as f64;
    if beyond >= 1.0 {
        return sorted[last + 1 - beyond as usize];
    }
    // Even the largest of so few is exceeded too often. A tail that halves with each step of the same
    // length reaches on from the median.
    let halvings = ((sorted.len() + 1) as f32 / 2.0).log2().max(1.0);
    sorted[last] + (sorted[last] - sorted[last / 2]) * -beyond.log2() as f32 / halvings
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use rand_distr::StandardNormal;

    use super::*;
    use crate::random::{Purpose, generator};

    /// Unit vectors that are scattered about one axis.
    fn cloud(seed: u64, count: usize, axis: usize) -> Result<Tensor> {
        let draws = generator(seed, Purpose::Weights, [0, 0]).sample_iter::<f32, _>(StandardNormal);
        let values = draws.enumerate().map(|(at, it)| it + 9.0 * f32::from(at % 24 == axis));
        let rows =
            Tensor::from_iter(values.take(count * 24), &Device::Cpu)?.reshape((count, 24))?;
        Ok(rows.broadcast_div(&rows.sqr()?.sum_keepdim(1)?.sqrt()?)?)
    }

    fn marked(familiar: &Familiar, embeddings: &Tensor) -> Result<f64> {
        let verdicts = familiar.judge(embeddings)?;
        Ok(verdicts.iter().filter(|it| it.unfamiliar).count() as f64 / verdicts.len() as f64)
    }

    #[test]
    fn few_ordinary_images_are_marked_however_many_it_knows() -> Result<()> {
        let ordinary = cloud(100, 500, 0)?;
        let strangers = cloud(101, 100, 1)?;
        for count in [6, 20, 200] {
            let mut shares = [0.0; 2];
            for seed in 0..20 {
                let familiar =
                    Familiar::new(&cloud(seed, count, 0)?, &Vec::from_iter(0..count), 0)?;
                shares[0] += marked(&familiar, &ordinary)? / 20.0;
                shares[1] += marked(&familiar, &strangers)? / 20.0;
            }
            assert!(shares[0] < 0.06 && shares[1] > 0.95, "{count}: {shares:?}");
        }
        Ok(())
    }

    #[test]
    fn copies_do_not_make_every_other_image_strange() -> Result<()> {
        let once = cloud(0, 100, 0)?;
        let clusters: Vec<_> = (0..200).map(|image| image % 100).collect();
        let familiar = Familiar::new(&Tensor::cat(&[&once, &once], 0)?, &clusters, 0)?;
        assert!(marked(&familiar, &cloud(1, 500, 0)?)? < 0.08);
        Ok(())
    }
}
