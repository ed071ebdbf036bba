//! Points from heat maps. For each point, every cell of the map has a logit and an offset from its
//! centre. A softmax shares the point out among the cells and one more answer, "nowhere", whose
//! logit is 0. The hottest cell and its neighbours vote for the position, and their share is the
//! confidence.
//!
//! Lengths are in cells, so a network that learnt from small windows can read whole images.

use anyhow::Result;
use candle_core::{D, Tensor};

use super::place;

/// Cells have a say in a position up to this far from it, and a full one up to a cell less.
pub const REACH: f64 = 2.5;
/// The deviation of the heat that is wanted around a target.
const SPREAD: f64 = 0.6;
/// The weight of an offset's error, in cells, beside the cross-entropy of the heat.
const OFFSET_WEIGHT: f64 = 2.0;
/// A sum of shares can underflow to 0. This is added before taking its logarithm, and its root
/// before dividing by it.
const TINY: f64 = 1e-30;

/// The heat maps of P points in N images of A cells.
pub struct HeatMaps {
    /// P x N x A.
    logits: Tensor,
    /// 2 x P x N x A: the x and y that each cell votes for, from the middle of the image.
    votes: Tensor,
    /// 2 x 1 x 1 x A.
    centres: Tensor,
    /// 2 x 1 x 1 x 1: half the map's width and height.
    half: Tensor,
}

impl HeatMaps {
    /// `rows` is 3P x NA: the logits, the offsets in x and those in y of an N x H x W x C `map`.
    pub fn new(rows: &Tensor, map: &Tensor) -> Result<Self> {
        let (count, height, width, _) = map.dims4()?;
        let parts = rows.reshape((3, (), count, height * width))?;
        let half = Tensor::new(&[width as f32 / 2.0, height as f32 / 2.0], map.device())?;
        let half = half.reshape((2, 1, 1, 1))?;
        let centres = place::centres(map)?.reshape((2, 1, 1, ()))?.broadcast_mul(&half)?;
        let votes = parts.narrow(0, 1, 2)?.broadcast_add(&centres)?;
        Ok(Self { logits: parts.get(0)?, votes, centres, half })
    }

    /// Returns N x 3P: x0, y0, x1, y1 and so on, where the image spans [-1, 1], and then the
    /// confidences.
    pub fn points(&self) -> Result<Tensor> {
        let logits = self.logits.detach();
        let (points, count, _) = logits.dims3()?;
        let hottest = logits.argmax(D::Minus1)?.flatten_all()?;
        let peaks = self.centres.index_select(&hottest, D::Minus1)?;
        let near = nearness(&self.squared_distances(&peaks.reshape((2, points, count, 1))?)?)?;
        let weights = (candle_nn::ops::softmax(&logits, D::Minus1)? * &near)?;
        let sums = self.votes.detach().broadcast_mul(&weights)?.sum_keepdim(D::Minus1)?;
        let positions = sums.broadcast_div(&weights.sum_keepdim(D::Minus1)?)?;
        let positions = positions.broadcast_div(&self.half)?.permute((2, 1, 0, 3))?;
        let confidences = (self.shares()? * near)?.sum(D::Minus1)?.t()?;
        Ok(Tensor::cat(&[positions.reshape((count, ()))?, confidences], 1)?.contiguous()?)
    }

    /// Returns each cell's probability, as P x N x A. What they leave of 1 belongs to "nowhere".
    pub fn shares(&self) -> Result<Tensor> {
        let logits = self.logits.detach().pad_with_zeros(D::Minus1, 1, 0)?;
        let shares = candle_nn::ops::softmax(&logits, D::Minus1)?;
        Ok(shares.narrow(D::Minus1, 1, self.logits.dim(D::Minus1)?)?)
    }

    /// The loss that training descends. `targets` holds the wanted [`Self::points`] and then their
    /// weights. A point without weight is hidden or out of view, and belongs nowhere.
    pub fn loss(&self, targets: &Tensor) -> Result<Tensor> {
        let (points, count, _) = self.logits.dims3()?;
        let coordinates = targets.narrow(2, 0, 2 * points)?.reshape((2, count, points, 2, 1))?;
        let coordinates = coordinates.permute((0, 3, 2, 1, 4))?.contiguous()?;
        let wanted = coordinates.get(0)?.broadcast_mul(&self.half)?;
        let is_seen = coordinates.get(1)?.get(0)?.gt(0f32)?.to_dtype(wanted.dtype())?;

        let squared = self.squared_distances(&wanted)?;
        let near = nearness(&squared)?.broadcast_mul(&is_seen)?;
        let heat = (squared * (-0.5 / SPREAD.powi(2)))?;
        let heat = candle_nn::ops::softmax(&heat, D::Minus1)?.broadcast_mul(&is_seen)?;

        let top = self.logits.detach().max_keepdim(D::Minus1)?.relu()?;
        let exponentials = self.logits.broadcast_sub(&top)?.exp()?;
        let nowhere = (top.neg()?.exp()? + TINY)?;
        let log_total = |cells: &Tensor| (cells.sum_keepdim(D::Minus1)? + &nowhere)?.log()? + &top;
        let cross_entropy =
            (log_total(&exponentials)? - (&self.logits * &heat)?.sum_keepdim(D::Minus1)?)?;
        // The rest of the image is an example of one without the point, and the only one where
        // the subject is in every picture.
        let elsewhere = log_total(&(&exponentials * (1.0 - &near)?)?)?;

        // Each vote should be right, and so should their mean, which is what counts in the end.
        let errors = self.votes.broadcast_sub(&wanted)?;
        let each = errors.abs()?.broadcast_mul(&heat)?;
        let weights = (exponentials * near)?;
        let weights = weights.broadcast_div(&(weights.sum_keepdim(D::Minus1)? + TINY.sqrt())?)?;
        let together = errors.broadcast_mul(&weights)?.sum_keepdim(D::Minus1)?.abs()?;

        let heat_loss = (cross_entropy + elsewhere)?.sum_all()?;
        let place_loss = ((each.sum_all()? + together.sum_all()?)? * OFFSET_WEIGHT)?;
        Ok(((heat_loss + place_loss)? / (points * count) as f64)?)
    }

    /// Measures from each cell's centre to the 2 x P x N x 1 `places`.
    fn squared_distances(&self, places: &Tensor) -> Result<Tensor> {
        let squares = self.centres.broadcast_sub(places)?.sqr()?;
        Ok((squares.get(0)? + squares.get(1)?)?)
    }
}

/// A cell's weight falls from 1 to 0 over the last cell's length before [`REACH`].
fn nearness(squared_distances: &Tensor) -> Result<Tensor> {
    let spare = (REACH - squared_distances.sqrt()?)?;
    Ok((spare.relu()? - (spare - 1.0)?.relu()?)?)
}

#[cfg(test)]
mod tests {
    use candle_core::{DType, Device, Var};

    use super::*;

    const CELLS: usize = 4 * 8;

    /// Makes the heat map of one point, over 4 x 8 cells.
    fn maps(rows: &Tensor) -> Result<HeatMaps> {
        HeatMaps::new(rows, &Tensor::zeros((1, 4, 8, 1), DType::F32, &Device::Cpu)?)
    }

    fn answer(rows: &Tensor) -> Result<Vec<f32>> {
        Ok(maps(rows)?.points()?.get(0)?.to_vec1()?)
    }

    #[track_caller]
    fn assert_close(found: &[f32], expected: &[f32], tolerance: f32) {
        let is_close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() < tolerance);
        assert!(is_close, "{found:?} is not {expected:?}");
    }

    #[test]
    fn a_far_rival_lowers_the_confidence_and_leaves_the_position() -> Result<()> {
        let mut rows = [[-50f32; CELLS], [0.5; CELLS], [-0.25; CELLS]];
        // Two neighbours at the top left, a rival at the bottom right and "nowhere" weigh 4:2:3:1.
        for (cell, weight) in [(0, 4f32), (1, 2.0), (31, 3.0)] {
            rows[0][cell] = weight.ln();
        }
        let expected = [(-3.5 + 1.0 / 3.0 + 0.5) / 4.0, (-1.5 - 0.25) / 2.0, 0.6];
        assert_close(&answer(&Tensor::new(&rows, &Device::Cpu)?)?, &expected, 1e-5);
        Ok(())
    }

    #[test]
    fn descending_the_loss_finds_a_seen_point_and_gives_up_a_hidden_one() -> Result<()> {
        let learnt = |weight: f32| {
            let targets =
                Tensor::new(&[[[0.3, -0.6, 0.0]], [[weight, weight, 0.0]]], &Device::Cpu)?;
            let rows = Var::zeros((3, CELLS), DType::F32, &Device::Cpu)?;
            for step in 0..300 {
                let gradients = maps(&rows)?.loss(&targets)?.backward()?;
                let rate = 2.0 * 0.985f64.powi(step);
                rows.set(&(rows.as_tensor() - (gradients.get(&rows).unwrap() * rate)?)?)?;
            }
            answer(&rows)
        };
        let seen = learnt(0.5)?;
        assert_close(&seen[..2], &[0.3, -0.6], 0.02);
        assert!(seen[2] > 0.9, "{seen:?}");
        assert!(learnt(0.0)?[2] < 0.1);
        Ok(())
    }
}
