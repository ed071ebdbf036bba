//! An ONNX graph under construction. Values are known by their names.

use std::ops::Range;

use anyhow::{Context, Result};
use candle_core::Tensor;

use super::proto::{self, Attribute, Node, ValueInfo};
use crate::model::Tensors;

/// The attributes of a square window that is padded by half its side.
pub fn window(side: usize, stride: usize) -> [Attribute; 3] {
    [
        Attribute::ints("kernel_shape", &[side; 2]),
        Attribute::ints("strides", &[stride; 2]),
        Attribute::ints("pads", &[side / 2; 4]),
    ]
}

pub struct Graph {
    /// The model's tensors that no node has taken yet.
    weights: Tensors,
    nodes: Vec<Node>,
    constants: Vec<proto::Tensor>,
}

impl Graph {
    pub fn new(weights: Tensors) -> Self {
        Self { weights, nodes: Vec::new(), constants: Vec::new() }
    }

    /// Applies an operator, and names its result.
    pub fn node(&mut self, operator: &str, inputs: &[&str], attributes: &[Attribute]) -> String {
        let name = format!("{operator}_{}", self.nodes.len());
        self.nodes.push(Node {
            input: inputs.iter().map(|&input| input.into()).collect(),
            output: vec![name.clone()],
            name: name.clone(),
            op_type: operator.into(),
            attribute: attributes.to_vec(),
        });
        name
    }

    /// Applies an elementwise operator, such as `Mul`, to `input` and constants that broadcast.
    pub fn with_constant(
        &mut self,
        operator: &str,
        input: &str,
        dims: &[usize],
        values: &[f32],
    ) -> String {
        let name = self.constant(dims, values);
        self.node(operator, &[input, &name], &[])
    }

    /// Gives each member of the batch the shape `dims`.
    pub fn reshape(&mut self, input: &str, dims: &[usize]) -> String {
        // A 0 keeps the input's length.
        let shape = self.integers(&[&[0], dims].concat());
        self.node("Reshape", &[input, &shape], &[])
    }

    pub fn transpose(&mut self, input: &str, order: &[usize]) -> String {
        self.node("Transpose", &[input], &[Attribute::ints("perm", order)])
    }

    pub fn slice(&mut self, input: &str, axis: usize, range: Range<usize>) -> String {
        let [start, end, axis] = [range.start, range.end, axis].map(|it| self.integers(&[it]));
        self.node("Slice", &[input, &start, &end, &axis], &[])
    }

    pub fn softmax(&mut self, input: &str, axis: i64) -> String {
        self.node("Softmax", &[input], &[Attribute::int("axis", axis)])
    }

    /// Adds a constant list of integers, such as a shape.
    pub fn integers(&mut self, values: &[usize]) -> String {
        let values: Vec<_> = values.iter().map(|&value| value as i64).collect();
        let name = self.constant_name();
        self.add_constant(&name, proto::INT64, &[values.len()], bytemuck::cast_slice(&values));
        name
    }

    /// Moves one of the model's tensors into the graph, under its own name.
    pub fn weight(&mut self, name: &str) -> Result<String> {
        let tensor = self.take(name)?;
        self.tensor(name, &tensor)
    }

    /// Takes out one of the model's tensors, for the caller to rearrange and give to
    /// [`Self::tensor`].
    pub fn take(&mut self, name: &str) -> Result<Tensor> {
        self.weights.remove(name).with_context(|| format!("the model has no tensor {name}"))
    }

    pub fn tensor(&mut self, name: &str, tensor: &Tensor) -> Result<String> {
        let values = tensor.flatten_all()?.to_vec1::<f32>()?;
        self.add_constant(name, proto::FLOAT, tensor.dims(), bytemuck::cast_slice(&values));
        Ok(name.into())
    }

    /// Renames each result in `outputs` to the graph's output beside it. No node may read those
    /// results.
    pub fn finish(
        mut self,
        name: String,
        input: ValueInfo,
        outputs: Vec<(String, ValueInfo)>,
    ) -> proto::Graph {
        for (result, output) in &outputs {
            let names = self.nodes.iter_mut().flat_map(|node| &mut node.output);
            names.filter(|name| *name == result).for_each(|name| name.clone_from(&output.name));
        }
        proto::Graph {
            node: self.nodes,
            name,
            initializer: self.constants,
            input: vec![input],
            output: outputs.into_iter().map(|(_, output)| output).collect(),
        }
    }

    pub fn constant(&mut self, dims: &[usize], values: &[f32]) -> String {
        let name = self.constant_name();
        self.add_constant(&name, proto::FLOAT, dims, bytemuck::cast_slice(values));
        name
    }

    fn constant_name(&self) -> String {
        format!("constant_{}", self.constants.len())
    }

    fn add_constant(&mut self, name: &str, data_type: i32, dims: &[usize], bytes: &[u8]) {
        self.constants.push(proto::Tensor {
            dims: dims.iter().map(|&dim| dim as i64).collect(),
            data_type,
            name: name.into(),
            raw_data: bytes.to_vec(),
        });
    }
}
