//! A transformer's layers in ONNX's operators. Maps are N x tokens x channels.

use std::f32::consts::FRAC_1_SQRT_2;

use anyhow::Result;

use super::Graph;
use super::proto::Attribute;
use crate::kernels::{Branch, Embedding, LayerNorm, Linear, Mixer};
use crate::model::{SUMMARY_EPSILON, patch_shares};
use crate::size::Size;

impl Graph {
    /// The positions are resized here, once, since an export has one size.
    pub(super) fn embed(
        &mut self,
        embedding: &Embedding,
        grid: Size,
        images: &str,
    ) -> Result<String> {
        let weight = self.weight(&embedding.patches.weight.name)?;
        let bias = self.weight(&embedding.patches.bias.name)?;
        let window =
            ["kernel_shape", "strides"].map(|name| Attribute::ints(name, &[Embedding::PATCH; 2]));
        let map = self.node(
            "Conv",
            &[images, &weight, &bias],
            &[&window[..], &[Attribute::ints("pads", &[0; 4])]].concat(),
        );
        let map = self.reshape(&map, &[embedding.patches.outputs(), grid.area()]);
        let patches = self.transpose(&map, &[0, 2, 1]);
        let padding = self.integers(&[0, Embedding::PREFIX, 0, 0, 0, 0]);
        let tokens = self.node("Pad", &[&patches, &padding], &[]);
        let constant = self.tensor("tokens_and_positions", &embedding.constant(grid)?)?;
        Ok(self.node("Add", &[&tokens, &constant], &[]))
    }

    pub(super) fn branch(&mut self, branch: &Branch, grid: Size, input: &str) -> Result<String> {
        let normalised = self.layer_norm(&branch.norm, input)?;
        let expanded = self.linear(&branch.expand, &normalised)?;
        let mixed = match branch.mixer {
            Mixer::Attention => {
                self.attend(&expanded, Embedding::tokens(grid), branch.norm.channels())
            }
            Mixer::Gelu => self.gelu(&expanded),
        };
        let projected = self.linear(&branch.project, &mixed)?;
        let gain = self.weight(&branch.gain.name)?;
        let update = self.node("Mul", &[&projected, &gain], &[]);
        Ok(self.node("Add", &[input, &update], &[]))
    }

    /// This operator set has no LayerNorm, so it is spelt out in the order that runtimes recognise
    /// and fuse.
    pub(super) fn layer_norm(&mut self, norm: &LayerNorm, input: &str) -> Result<String> {
        let mean = self.node("ReduceMean", &[input], &[Attribute::ints("axes", &[2])]);
        let centred = self.node("Sub", &[input, &mean], &[]);
        let normalised = self.divide_by_rms(&centred, 2, LayerNorm::EPSILON);
        let scale = self.weight(&norm.scale.name)?;
        let shift = self.weight(&norm.shift.name)?;
        let scaled = self.node("Mul", &[&normalised, &scale], &[]);
        Ok(self.node("Add", &[&scaled, &shift], &[]))
    }

    /// The patches of the last `tokens`, as N x channels x height x width.
    pub(super) fn patches(&mut self, tokens: &str, grid: Size, channels: usize) -> String {
        let patches = self.slice(tokens, 1, Embedding::PREFIX..Embedding::tokens(grid));
        let map = self.transpose(&patches, &[0, 2, 1]);
        self.reshape(&map, &[channels, grid.height, grid.width])
    }

    /// Returns the summaries that a linear head reads: the mean patch of each `tapped` block, and
    /// the class token of the `last`.
    pub(super) fn summaries(&mut self, tapped: &[String], last: &str, grid: Size) -> Vec<String> {
        let count = Embedding::tokens(grid);
        let mean = |tokens: &String| {
            let channels = self.transpose(tokens, &[0, 2, 1]);
            self.with_constant("MatMul", &channels, &[count, 1], &patch_shares(count))
        };
        let mut summaries: Vec<_> = tapped.iter().map(mean).collect();
        summaries.push(self.slice(last, 1, 0..1));
        let scaled = |summary: &String| {
            let flat = self.node("Flatten", &[summary], &[]);
            self.divide_by_rms(&flat, 1, SUMMARY_EPSILON)
        };
        summaries.iter().map(scaled).collect()
    }

    fn divide_by_rms(&mut self, input: &str, axis: usize, epsilon: f64) -> String {
        let squares = self.with_constant("Pow", input, &[], &[2.0]);
        let mean = self.node("ReduceMean", &[&squares], &[Attribute::ints("axes", &[axis])]);
        let padded = self.with_constant("Add", &mean, &[], &[epsilon as f32]);
        let root = self.node("Sqrt", &[&padded], &[]);
        self.node("Div", &[input, &root], &[])
    }

    fn linear(&mut self, linear: &Linear, input: &str) -> Result<String> {
        let weight = self.take(&linear.weight.name)?.t()?;
        let weight = self.tensor(&format!("{}.transposed", linear.weight.name), &weight)?;
        let bias = self.weight(&linear.bias.name)?;
        let product = self.node("MatMul", &[input, &weight], &[]);
        Ok(self.node("Add", &[&product, &bias], &[]))
    }

    fn attend(&mut self, expanded: &str, tokens: usize, channels: usize) -> String {
        let mut by_head = |part: usize, order: &[usize]| {
            let part = self.slice(expanded, 2, part * channels..(part + 1) * channels);
            let heads = self.reshape(&part, &[tokens, channels / Mixer::HEAD, Mixer::HEAD]);
            self.transpose(&heads, order)
        };
        let queries = by_head(0, &[0, 2, 1, 3]);
        let keys = by_head(1, &[0, 2, 3, 1]);
        let values = by_head(2, &[0, 2, 1, 3]);
        let queries = self.with_constant("Div", &queries, &[], &[(Mixer::HEAD as f32).sqrt()]);
        let scores = self.node("MatMul", &[&queries, &keys], &[]);
        let weights = self.softmax(&scores, 3);
        let attended = self.node("MatMul", &[&weights, &values], &[]);
        let by_token = self.transpose(&attended, &[0, 2, 1, 3]);
        self.reshape(&by_token, &[tokens, channels])
    }

    fn gelu(&mut self, input: &str) -> String {
        let scaled = self.with_constant("Div", input, &[], &[FRAC_1_SQRT_2.recip()]);
        let error = self.node("Erf", &[&scaled], &[]);
        let gate = self.with_constant("Add", &error, &[], &[1.0]);
        let gated = self.node("Mul", &[input, &gate], &[]);
        self.with_constant("Mul", &gated, &[], &[0.5])
    }
}
