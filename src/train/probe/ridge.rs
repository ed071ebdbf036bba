//! Ridge regression with a penalty for each group of features.
//!
//! Each group is scaled to a mean squared length of 1 and then by the root of its *weight*, which
//! is the reciprocal of its penalty. With `K` the products of the images' features so scaled and
//! `G = (K + I)^-1`, the residuals are `G y`. Those of a fit that left some images out are their own
//! block of `G`, inverted, times their residuals. So one factorisation gives every held-out score.

use std::ops::Range;

use anyhow::{Context, Result};
use candle_core::{DType, Device, Tensor};
use faer::linalg::solvers::{Llt, Solve};
use faer::{Mat, MatMut, MatRef, Side};
use rayon::prelude::*;

use crate::model::FeatureGroup;

/// The weight of a constant feature. It is so large that the bias is all but free.
const CONSTANT: f32 = 10.0;
/// The factor between two weights that are tried.
const STEP: f32 = 3.0;
/// Past this weight, f32 no longer holds the fit.
const HEAVIEST: f32 = 100.0;
/// Images are read so many at a time, so that their features are never copied whole.
const CHUNK: usize = 2048;

pub struct Problem<'a> {
    /// Gives some of the images' features, as images x features.
    pub features: &'a dyn Fn(Range<usize>) -> Result<Tensor>,
    /// These are images x outputs.
    pub targets: Tensor,
    /// They cover the features, in order.
    pub groups: Vec<FeatureGroup>,
    /// The first images are the sample that chooses the weights. It is cut into runs of these
    /// lengths, each of which is left out as a whole.
    pub clusters: Vec<usize>,
    /// The lengths of the runs after the sample, for as many images as need held-out scores.
    pub later_clusters: Vec<usize>,
    /// The final fit multiplies the best penalties by this.
    pub caution: f32,
}

pub struct Ridge {
    /// These are features x outputs.
    pub weights: Tensor,
    pub bias: Tensor,
    /// The scores of each image of the clusters, from the fit that left its cluster out.
    pub held_out: Tensor,
    /// The share of the held-out error that the groups which are not final take off.
    pub gain_of_others: f32,
}

impl Problem<'_> {
    pub fn solve(&self) -> Result<Ridge> {
        let images = self.targets.dim(0)?;
        let sampled = self.clusters.iter().sum();
        let usual = self.targets.mean(0)?;
        let targets = self.targets.broadcast_sub(&usual)?;
        let sample = (self.features)(0..sampled)?;
        let centre = sample.mean(0)?;
        let sample = sample.broadcast_sub(&centre)?;
        let scales = self.standard_scales(&sample)?;
        let search =
            Search::new(&sample.broadcast_mul(&scales)?, &targets.narrow(0, 0, sampled)?, self)?;
        let (chosen, error) =
            search.choose(self.groups.iter().map(|group| group.usual_weight).collect())?;

        let only_final = self
            .groups
            .iter()
            .zip(&chosen)
            .map(|(group, weight)| weight * f32::from(group.is_final));
        let only_final: Vec<_> = only_final.collect();
        // They may want more weight once they are alone.
        let heavier: Vec<_> = only_final.iter().map(|weight| weight * 2.0).collect();
        let (same, heavier) = rayon::join(|| search.error(&only_final), || search.error(&heavier));
        let gain_of_others = 1.0 - error / same?.min(heavier?);

        let chosen: Vec<_> = chosen.iter().map(|weight| weight / self.caution).collect();
        let roots = self
            .groups
            .iter()
            .zip(&chosen)
            .flat_map(|(group, weight)| group.features.clone().map(|_| weight.sqrt()));
        let scales = (scales * Tensor::from_iter(roots, &Device::Cpu)?)?;
        let design = |rows: Range<usize>| -> Result<Tensor> {
            let constant = Tensor::full(CONSTANT.sqrt(), (rows.len(), 1), &Device::Cpu)?;
            Ok(Tensor::cat(
                &[(self.features)(rows)?.broadcast_sub(&centre)?.broadcast_mul(&scales)?, constant],
                1,
            )?)
        };
        let (coefficients, missed) = if sampled == images {
            let (residuals, missed) = search.residuals(&chosen)?;
            let coefficients = design(0..sampled)?.t()?.matmul(&to_tensor(residuals.as_ref())?)?;
            (coefficients, to_tensor(missed.as_ref())?)
        } else {
            let (factor, coefficients) = normal_equations(&design, &targets)?;
            let mut first = 0;
            let mut missed = Vec::new();
            for clusters in in_chunks(&[&self.clusters[..], &self.later_clusters].concat()) {
                let count = clusters.iter().sum();
                let rows = design(first..first + count)?;
                let mut whitened = to_transpose(&rows)?;
                in_strips(&mut whitened, |_, strip| {
                    factor.L().solve_lower_triangular_in_place(strip)
                });
                let residuals = (targets.narrow(0, first, count)? - rows.matmul(&coefficients)?)?;
                let block = |first, length| {
                    let own = whitened.subcols(first, length);
                    Mat::<f32>::identity(length, length) - own.transpose() * own
                };
                missed.push(to_tensor(
                    held_out_residuals(block, to_matrix(&residuals)?, clusters)?.as_ref(),
                )?);
                first += count;
            }
            (coefficients, Tensor::cat(&missed, 0)?)
        };

        let features = scales.elem_count();
        let weights = coefficients.narrow(0, 0, features)?.broadcast_mul(&scales.unsqueeze(1)?)?;
        let constant = (coefficients.get(features)? * f64::from(CONSTANT.sqrt()))?;
        let bias = ((constant + &usual)? - centre.unsqueeze(0)?.matmul(&weights)?.squeeze(0)?)?;
        Ok(Ridge {
            weights,
            bias,
            held_out: (self.targets.narrow(0, 0, missed.dim(0)?)? - missed)?,
            gain_of_others,
        })
    }

    /// Returns the scales that give each group of `centred` features a mean squared length of 1.
    /// Within a group they are evened out only halfway, since that would blow up the noise of one
    /// that is nearly constant.
    fn standard_scales(&self, centred: &Tensor) -> Result<Tensor> {
        /// Below this a group's deviation is rounding, as when a map has one cell and so no places.
        const NOTHING: f32 = 1e-6;
        let deviations = centred.sqr()?.mean(0)?.sqrt()?.to_vec1::<f32>()?;
        let scales = self.groups.iter().flat_map(|group| {
            let own = &deviations[group.features.clone()];
            let mean = own.iter().sum::<f32>() / own.len() as f32;
            let length = own.iter().map(|it| (it / (it + mean)).powi(2)).sum::<f32>().sqrt();
            own.iter()
                .map(move |it| if mean > NOTHING { 1.0 / ((it + mean) * length) } else { 0.0 })
        });
        Ok(Tensor::from_iter(scales, &Device::Cpu)?)
    }
}

/// Cuts `clusters` into runs that each have about a [`CHUNK`] of images.
fn in_chunks(clusters: &[usize]) -> Vec<&[usize]> {
    let mut rest = clusters;
    let mut chunks = Vec::new();
    while !rest.is_empty() {
        let mut images = 0;
        let is_full = |length: &usize| {
            images += length;
            images >= CHUNK
        };
        let count = rest.iter().position(is_full).map_or(rest.len(), |last| last + 1);
        chunks.extend(rest.split_off(..count));
    }
    chunks
}

/// Fits more images than the sample. It returns the Cholesky factor of `X'X + I`, and the
/// coefficients.
fn normal_equations(
    design: &dyn Fn(Range<usize>) -> Result<Tensor>,
    targets: &Tensor,
) -> Result<(Llt<f32>, Tensor)> {
    let (images, outputs) = targets.dims2()?;
    let width = design(0..1)?.dim(1)?;
    let mut squares = Tensor::zeros((width, width), DType::F32, &Device::Cpu)?;
    let mut products = Tensor::zeros((width, outputs), DType::F32, &Device::Cpu)?;
    for first in (0..images).step_by(CHUNK) {
        let count = CHUNK.min(images - first);
        let rows = design(first..first + count)?;
        squares = (squares + rows.t()?.matmul(&rows)?)?;
        products = (products + rows.t()?.matmul(&targets.narrow(0, first, count)?)?)?;
    }
    let mut matrix = to_transpose(&squares)?;
    drop(squares);
    // The ones on the diagonal grow if they would be lost in the rounding of very many images' sums.
    let trace: f32 = (0..width).map(|i| matrix[(i, i)]).sum();
    (0..width).for_each(|i| matrix[(i, i)] += 1.0 + trace * f32::EPSILON / 8.0);
    let factor = factorise(matrix.as_ref())?;
    let coefficients = to_tensor(factor.solve(to_matrix(&products)?).as_ref())?;
    Ok((factor, coefficients))
}

/// The sample, ready to be fitted under any weights.
struct Search<'a> {
    /// For each group, the product of each two images' features.
    kernels: Vec<Mat<f32>>,
    targets: Mat<f32>,
    clusters: &'a [usize],
}

impl<'a> Search<'a> {
    fn new(standard: &Tensor, targets: &Tensor, problem: &'a Problem) -> Result<Self> {
        let kernel = |group: &FeatureGroup| {
            let own =
                standard.narrow(1, group.features.start, group.features.len())?.contiguous()?;
            to_transpose(&own.matmul(&own.t()?)?)
        };
        let kernels = problem.groups.iter().map(kernel).collect::<Result<_>>()?;
        Ok(Self { kernels, targets: to_matrix(targets)?, clusters: &problem.clusters })
    }

    /// Returns the residuals of the fit to the whole sample, and those of the fits that each leave
    /// one cluster out.
    fn residuals(&self, weights: &[f32]) -> Result<(Mat<f32>, Mat<f32>)> {
        let images = self.targets.nrows();
        let mut matrix = Mat::zeros(images, images);
        in_strips(&mut matrix, |first, strip| {
            for (column, sums) in (first..).zip(strip.col_iter_mut()) {
                let sums = sums.try_as_col_major_mut().expect("it is one's own").as_slice_mut();
                let sums = &mut sums[column..];
                sums.fill(CONSTANT);
                sums[0] += 1.0;
                for (kernel, weight) in self.kernels.iter().zip(weights) {
                    let pairs = sums.iter_mut().zip(&kernel.col_as_slice(column)[column..]);
                    pairs.for_each(|(sum, product)| *sum += weight * product);
                }
            }
        });
        let factor = factorise(matrix.as_ref())?;
        // `G` is the square of the factor's inverse, which is triangular too.
        let root = &mut matrix;
        in_strips(root, |first, mut strip| {
            strip.fill(0.0);
            let mut lower = strip.subrows_mut(first, images - first);
            lower.as_mut().diagonal_mut().fill(1.0);
            factor.L().get(first.., first..).solve_lower_triangular_in_place(lower);
        });
        let residuals = factor.solve(&self.targets);
        let block = |first, length| {
            let own = root.get(first.., first..first + length);
            own.transpose() * own
        };
        Ok((residuals.clone(), held_out_residuals(block, residuals, self.clusters)?))
    }

    /// The squared error of the held-out scores.
    fn error(&self, weights: &[f32]) -> Result<f32> {
        Ok(self.residuals(weights)?.1.squared_norm_l2())
    }

    /// Moves all weights together, then each by itself, then all again, for as long as that helps.
    /// It returns them with their error.
    fn choose(&self, mut weights: Vec<f32>) -> Result<(Vec<f32>, f32)> {
        /// This many moves go from one end of the weights' range to the other.
        const MOVES: usize = 5;
        let mut error = self.error(&weights)?;
        // A gain of one image's worth could be chance.
        let enough = 1.0 - 1.0 / self.targets.nrows() as f32;
        let all = 0..weights.len();
        let each = all.clone().map(|group| group..group + 1);
        for moved in [all.clone()].into_iter().chain(each).chain([all]) {
            // A group that has no say yet would show no gain from a small step.
            let heaviest = weights.iter().copied().fold(0.0, f32::max);
            let leap = if moved.len() == 1 { heaviest / STEP / weights[moved.start] } else { STEP };
            let mut factors = vec![STEP.recip(), leap.max(STEP)];
            for _ in 0..MOVES {
                let tried = factors.par_iter().map(|&factor| {
                    let mut weights = weights.clone();
                    weights[moved.clone()]
                        .iter_mut()
                        .for_each(|it| *it = (*it * factor).min(HEAVIEST));
                    Ok((self.error(&weights)?, factor, weights))
                });
                let best = tried
                    .collect::<Result<Vec<_>>>()?
                    .into_iter()
                    .min_by(|a, b| a.0.total_cmp(&b.0));
                let Some((lower, factor, better)) = best.filter(|best| best.0 < enough * error)
                else {
                    break;
                };
                (error, weights, factors) = (lower, better, vec![factor.min(STEP)]);
            }
        }
        Ok((weights, error))
    }
}

/// Turns the `residuals` of the whole fit into those of the fits that each leave one cluster out.
/// `block` gives a cluster's own part of `G`, from its first image and its length.
fn held_out_residuals(
    block: impl Fn(usize, usize) -> Mat<f32>,
    mut residuals: Mat<f32>,
    clusters: &[usize],
) -> Result<Mat<f32>> {
    let mut first = 0;
    for &length in clusters {
        factorise(block(first, length).as_ref())?
            .solve_in_place(residuals.subrows_mut(first, length));
        first += length;
    }
    Ok(residuals)
}

/// Shares the columns among the threads, in strips that do not depend on their number. `work` is
/// also given a strip's first column.
fn in_strips(matrix: &mut Mat<f32>, work: impl Fn(usize, MatMut<f32>) + Sync) {
    const WIDTH: usize = 96;
    let mut rest = matrix.as_mut();
    let mut strips = Vec::new();
    while rest.ncols() > 0 {
        let width = WIDTH.min(rest.ncols());
        let (strip, others) = rest.split_at_col_mut(width);
        strips.push(strip);
        rest = others;
    }
    strips.into_par_iter().enumerate().for_each(|(index, strip)| work(index * WIDTH, strip));
}

/// It reads only the lower triangle.
fn factorise(matrix: MatRef<f32>) -> Result<Llt<f32>> {
    matrix
        .llt(Side::Lower)
        .ok()
        .context("the probe cannot be solved, since the body's features are not finite")
}

fn to_matrix(tensor: &Tensor) -> Result<Mat<f32>> {
    Ok(to_transpose(tensor)?.transpose().to_owned())
}

/// This is faster than [`to_matrix`], since faer is column-major and the values keep their order.
fn to_transpose(tensor: &Tensor) -> Result<Mat<f32>> {
    let (rows, columns) = tensor.dims2()?;
    let values = tensor.flatten_all()?.to_vec1::<f32>()?;
    Ok(MatRef::from_column_major_slice(&values, columns, rows).to_owned())
}

fn to_tensor(matrix: MatRef<f32>) -> Result<Tensor> {
    let values = (0..matrix.nrows()).flat_map(|i| (0..matrix.ncols()).map(move |j| matrix[(i, j)]));
    Ok(Tensor::from_vec(values.collect(), matrix.shape(), &Device::Cpu)?)
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use rand_distr::StandardNormal;

    use super::*;
    use crate::random::{Purpose, generator};

    fn noise(seed: u64, shape: (usize, usize)) -> Tensor {
        let draws = generator(seed, Purpose::Weights, [0, 0]).sample_iter::<f32, _>(StandardNormal);
        Tensor::from_vec(draws.take(shape.0 * shape.1).collect(), shape, &Device::Cpu).unwrap()
    }

    fn mean_square(tensor: Tensor) -> f32 {
        tensor.sqr().unwrap().mean_all().unwrap().to_scalar().unwrap()
    }

    /// The first 5 features are a group that usually says nothing, and the other 200 are another.
    fn solve(features: &Tensor, targets: &Tensor, clusters: Vec<usize>) -> Result<Ridge> {
        let groups = vec![
            FeatureGroup { features: 0..5, usual_weight: 0.01, is_final: false },
            FeatureGroup { features: 5..205, usual_weight: 1.0, is_final: true },
        ];
        let features = &|rows: Range<usize>| Ok(features.narrow(0, rows.start, rows.len())?);
        let later_clusters = vec![1; targets.dim(0)? - clusters.iter().sum::<usize>()];
        Problem {
            features,
            targets: targets.clone(),
            groups,
            clusters,
            later_clusters,
            caution: 1.0,
        }
        .solve()
    }

    #[test]
    fn it_finds_the_group_that_matters_and_knows_its_own_error() -> Result<()> {
        let truth = noise(0, (5, 2));
        let draw = |seed, images| -> Result<[Tensor; 2]> {
            let features = (noise(seed, (images, 205)) + 3.0)?;
            let targets = (features.narrow(1, 0, 5)?.matmul(&truth)?
                + (noise(seed + 1, (images, 2)) * 0.5)?)?;
            Ok([features, targets])
        };
        let [features, targets] = draw(1, 150)?;
        let [new_features, new_targets] = draw(3, 2000)?;
        // With every image in the sample, and with more images than that.
        for sampled in [150, 120] {
            let Ridge { weights, bias, held_out, gain_of_others } =
                solve(&features, &targets, vec![1; sampled])?;
            let error =
                mean_square((new_features.matmul(&weights)?.broadcast_add(&bias)? - &new_targets)?);
            let claimed = mean_square((held_out - &targets)?);
            assert!(gain_of_others > 0.8, "{sampled}: {gain_of_others}");
            assert!(error < 0.3, "{sampled}: {error}, where the noise is 0.25");
            assert!((claimed / error - 1.0).abs() < 0.25, "{sampled}: {claimed} against {error}");
        }
        Ok(())
    }

    #[test]
    fn copies_in_one_unit_cannot_vouch_for_each_other() -> Result<()> {
        let twice = |tensor: Tensor| Tensor::stack(&[&tensor, &tensor], 1)?.flatten_to(1);
        let features = twice(noise(0, (50, 205)))?;
        let targets = twice(noise(1, (50, 1)))?;
        let error = |clusters| {
            anyhow::Ok(mean_square((solve(&features, &targets, clusters)?.held_out - &targets)?))
        };
        let chance = mean_square(targets.broadcast_sub(&targets.mean(0)?)?);
        assert!(error(vec![1; 100])? < 0.1 * chance);
        assert!(error(vec![2; 50])? > 0.9 * chance);
        Ok(())
    }
}
