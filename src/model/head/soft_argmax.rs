//! Points from votes. Each cell of the map votes for its own centre plus an offset, and a softmax
//! over the cells weighs the votes. The offsets reach between the centres and out to the edges.
//!
//! Votes are N x H x W x 3P, for P points: P logits, then P offsets in x, then P in y.

use anyhow::Result;
use candle_core::Tensor;

use super::place;

/// The numbers in one cell's vote on one point.
pub const VOTE: usize = 3;

/// Each cell's share in each point: N x H x W x P.
pub fn shares(votes: &Tensor) -> Result<Tensor> {
    let logits = part(votes, 0)?;
    // Candle's `softmax_last_dim` would cut the graph.
    Ok(candle_nn::ops::softmax(&logits.flatten(1, 2)?, 1)?.reshape(logits.shape())?)
}

/// Returns N x 2P: x0, y0, x1, y1 and so on, where the image spans [-1, 1].
pub fn points(votes: &Tensor) -> Result<Tensor> {
    let shares = shares(votes)?.flatten(1, 2)?;
    let centres = place::centres(votes)?;
    let coordinate = |axis: usize| -> Result<Tensor> {
        let offsets = part(votes, 1 + axis)?.flatten(1, 2)?;
        let positions = offsets.broadcast_add(&centres.get(axis)?.unsqueeze(1)?)?;
        Ok((positions * &shares)?.sum(1)?)
    };
    Ok(Tensor::stack(&[coordinate(0)?, coordinate(1)?], 2)?.flatten_from(1)?)
}

fn part(votes: &Tensor, index: usize) -> Result<Tensor> {
    let points = votes.dim(3)? / VOTE;
    Ok(votes.narrow(3, index * points, points)?.contiguous()?)
}

#[cfg(test)]
mod tests {
    use candle_core::Device;

    use super::*;

    #[test]
    fn a_point_is_the_weighted_mean_of_centres_plus_offsets() -> Result<()> {
        // On a 2 x 4 map, point 0 has one sure cell and point 1 two equal ones.
        let mut votes = [[-50f32, -50.0, 0.0, 0.0, 0.0, 0.0]; 8];
        votes[3] = [0.0, -50.0, 0.125, 0.0, -0.25, 0.0];
        votes[4][1] = 0.0;
        votes[5][1] = 0.0;
        let votes = Tensor::from_vec(votes.concat(), (1, 2, 4, 6), &Device::Cpu)?;
        assert_eq!(points(&votes)?.to_vec2::<f32>()?, [[0.875, -0.75, -0.5, 0.5]]);
        Ok(())
    }
}
