//! The network in ONNX's operators. Maps are N x channels x height x width.

use anyhow::Result;

use super::graph::{Graph, window};
use super::proto::Attribute;
use crate::kernels::{BatchNorm, ConvBn, Layer};
use crate::model::{HeadKind, Model, ModelSpec, cell_centres};
use crate::size::Size;
use crate::task::{TaskSpec, UNBOUNDED_GAIN, YRange};

impl Graph {
    /// Adds the body and the head, which take images of `size` to the N x outputs of
    /// [`Model::infer`].
    pub fn network(
        &mut self,
        model: &Model,
        spec: ModelSpec,
        size: Size,
        images: &str,
    ) -> Result<String> {
        let norm = model.pixel_norm();
        let cells = model.map_size(size);
        let centred = self.with_constant("Sub", images, &[3, 1, 1], &norm.mean);
        let normalised = self.with_constant("Div", &centred, &[3, 1, 1], &norm.deviation);
        let mut channels = 0;
        let (tapped, last) = model.walk_body(normalised, |layer, input, skip| {
            channels = layer.channels();
            match layer {
                Layer::Conv(conv_bn) => self.conv_bn(conv_bn, input, skip),
                Layer::Embed(embedding) => self.embed(embedding, cells, input),
                Layer::Branch(branch) => self.branch(branch, cells, input),
                Layer::Norm(norm) => self.layer_norm(norm, input),
            }
        })?;
        let is_transformer = spec.arch.is_transformer();
        let map = &if is_transformer { self.patches(&last, cells, channels) } else { last.clone() };
        match spec.head {
            HeadKind::Book => {
                let pooled = self.concat_pool(map);
                let hidden = self.normalised_dense(1, &pooled)?;
                let hidden = self.node("Relu", &[&hidden], &[]);
                self.normalised_dense(2, &hidden)
            }
            HeadKind::Linear => {
                let mut parts = vec![self.concat_pool(map), self.moments(map, cells)];
                if is_transformer {
                    parts.extend(self.summaries(&tapped, &last, cells));
                }
                let parts: Vec<_> = parts.iter().map(String::as_str).collect();
                let features = self.node("Concat", &parts, &[Attribute::int("axis", 1)]);
                self.dense("head.fc1", &["weight", "bias"], &features)
            }
            HeadKind::SoftArgmax => self.soft_argmax(map, cells, spec.outputs / 2),
            HeadKind::HeatMap => self.heat_map(map, cells, spec.outputs / 3),
        }
    }

    /// Turns the head's outputs into probabilities, points from -1 to 1, or values in their own
    /// units. Points may be followed by their confidences.
    pub fn answers(&mut self, task: &TaskSpec, outputs: &str) -> Vec<String> {
        let answers = match task {
            TaskSpec::MultiLabel { .. } => self.node("Sigmoid", &[outputs], &[]),
            TaskSpec::SingleLabel { .. } => self.softmax(outputs, 1),
            &TaskSpec::Points { count, confidences: true, .. } => {
                let count = usize::from(count);
                return [0..2 * count, 2 * count..3 * count]
                    .map(|it| self.slice(outputs, 1, it))
                    .into();
            }
            TaskSpec::Points { y_range: Some(range), .. } => self.sigmoid_range(outputs, *range),
            TaskSpec::Points { y_range: None, .. } => outputs.into(),
            TaskSpec::Values { columns, bounded } => {
                let scaled = match bounded {
                    true => self.sigmoid_range(outputs, YRange::UNIT),
                    false => self.with_constant("Mul", outputs, &[], &[UNBOUNDED_GAIN as f32]),
                };
                let (scales, centres): (Vec<_>, Vec<_>) =
                    columns.iter().map(|c| (c.scale as f32, c.centre as f32)).unzip();
                self.affine(&scaled, &scales, &centres)
            }
        };
        vec![answers]
    }

    fn conv_bn(&mut self, conv_bn: &ConvBn, input: &str, skip: Option<&String>) -> Result<String> {
        let weight = self.weight(&conv_bn.weight.name)?;
        let map =
            self.node("Conv", &[input, &weight], &window(conv_bn.conv.kernel, conv_bn.conv.stride));
        let mut map = self.norm(conv_bn.norm.scale.owner(), &map)?;
        if let Some(skip) = skip {
            map = self.node("Add", &[&map, skip], &[]);
        }
        if conv_bn.relu {
            map = self.node("Relu", &[&map], &[]);
        }
        if conv_bn.pool {
            map = self.node("MaxPool", &[&map], &window(ConvBn::POOL_WINDOW, ConvBn::POOL_STRIDE));
        }
        Ok(map)
    }

    /// BatchNorm is not folded into the convolution: runtimes fuse the two themselves, and this way
    /// the tensors keep torchvision's names.
    fn norm(&mut self, name: &str, input: &str) -> Result<String> {
        let parts = ["weight", "bias", "running_mean", "running_var"];
        let epsilon = Attribute::float("epsilon", BatchNorm::EPSILON as f32);
        self.layer("BatchNormalization", input, name, &parts, &[epsilon])
    }

    /// One layer of the book's head.
    fn normalised_dense(&mut self, number: usize, input: &str) -> Result<String> {
        let normalised = self.norm(&format!("head.bn{number}"), input)?;
        self.dense(&format!("head.fc{number}"), &["weight"], &normalised)
    }

    fn dense(&mut self, name: &str, parts: &[&str], input: &str) -> Result<String> {
        self.layer("Gemm", input, name, parts, &[Attribute::int("transB", 1)])
    }

    /// Adds an operator that takes `input`, and then the model's tensors `NAME.PART`.
    fn layer(
        &mut self,
        operator: &str,
        input: &str,
        name: &str,
        parts: &[&str],
        attributes: &[Attribute],
    ) -> Result<String> {
        let weights = parts.iter().map(|part| self.weight(&format!("{name}.{part}")));
        let weights: Vec<_> = weights.collect::<Result<_>>()?;
        let inputs: Vec<_> = [input].into_iter().chain(weights.iter().map(|w| &**w)).collect();
        Ok(self.node(operator, &inputs, attributes))
    }

    fn concat_pool(&mut self, map: &str) -> String {
        let [max, mean] =
            ["GlobalMaxPool", "GlobalAveragePool"].map(|pool| self.node(pool, &[map], &[]));
        self.side_by_side(&max, &mean)
    }

    /// Takes each channel's mean when weighted by x, and then by y.
    fn moments(&mut self, map: &str, cells: Size) -> String {
        let means = cell_centres(cells)
            .chunks(cells.area())
            .map(|centres| {
                let weighted =
                    self.with_constant("Mul", map, &[cells.height, cells.width], centres);
                self.node("GlobalAveragePool", &[&weighted], &[])
            })
            .collect::<Vec<_>>();
        self.side_by_side(&means[0], &means[1])
    }

    /// Joins two N x C x 1 x 1 results into one of N x 2C.
    fn side_by_side(&mut self, first: &str, second: &str) -> String {
        let both = self.node("Concat", &[first, second], &[Attribute::int("axis", 1)]);
        self.node("Flatten", &[&both], &[])
    }

    fn sigmoid_range(&mut self, input: &str, range: YRange) -> String {
        let shares = self.node("Sigmoid", &[input], &[]);
        self.affine(&shares, &[range.width() as f32], &[range.low() as f32])
    }

    /// `scales` and `shifts` have one value in all, or one for each column.
    fn affine(&mut self, input: &str, scales: &[f32], shifts: &[f32]) -> String {
        let scaled = self.with_constant("Mul", input, &[scales.len()], scales);
        self.with_constant("Add", &scaled, &[shifts.len()], shifts)
    }
}
