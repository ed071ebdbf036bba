//! Runs an ONNX graph, as far as exports use the standard's operators. `tests/interop.py` holds the
//! same files to a real runtime.

use std::collections::HashMap;

use candle_core::{DType, Device, Result, Tensor};
use candle_nn::ops::{sigmoid, softmax};
use onecycle::export::proto::{FLOAT, Graph, Node};

pub fn run(graph: &Graph, input: Tensor) -> Result<Vec<Tensor>> {
    let mut values = HashMap::from([(&graph.input[0].name, input)]);
    for constant in &graph.initializer {
        let dims: Vec<_> = constant.dims.iter().map(|&dim| dim as usize).collect();
        let dtype = if constant.data_type == FLOAT { DType::F32 } else { DType::I64 };
        let tensor = Tensor::from_raw_buffer(&constant.raw_data, dtype, &dims, &Device::Cpu)?;
        values.insert(&constant.name, tensor);
    }
    for node in &graph.node {
        let inputs: Vec<_> = node.input.iter().map(|name| &values[name]).collect();
        let output = apply(node, &inputs)?;
        values.insert(&node.output[0], output);
    }
    Ok(graph.output.iter().map(|output| values[&output.name].clone()).collect())
}

fn apply(node: &Node, inputs: &[&Tensor]) -> Result<Tensor> {
    let attribute = |name| node.attribute.iter().find(|found| found.name == name).unwrap();
    let axis = || attribute("axis").i.unwrap() as usize;
    let side = |name| attribute(name).ints[0] as usize;
    let x = inputs[0];
    let integers = |input: usize| -> Result<Vec<usize>> {
        Ok(inputs[input].to_vec1::<i64>()?.into_iter().map(|it| it as usize).collect())
    };
    let by_channel = |values: &Tensor| {
        let mut shape = vec![1; x.rank()];
        shape[1] = values.elem_count();
        values.reshape(shape)
    };
    let add_third = |sum: Tensor| match inputs.get(2) {
        Some(bias) => sum.broadcast_add(&by_channel(bias)?),
        None => Ok(sum),
    };
    match &*node.op_type {
        "Add" => x.broadcast_add(inputs[1]),
        "Sub" => x.broadcast_sub(inputs[1]),
        "Mul" => x.broadcast_mul(inputs[1]),
        "Div" => x.broadcast_div(inputs[1]),
        "Pow" if inputs[1].to_scalar::<f32>()? == 2.0 => x.sqr(),
        "Sqrt" => x.sqrt(),
        "Erf" => x.erf(),
        "ReduceMean" => x.mean_keepdim(side("axes")),
        "Transpose" => x
            .permute(Vec::from_iter(attribute("perm").ints.iter().map(|&axis| axis as usize)))?
            .contiguous(),
        "Slice" => {
            let start = integers(1)?[0];
            let end = integers(2)?[0];
            x.narrow(integers(3)?[0], start, end - start)?.contiguous()
        }
        "Pad" => {
            let pads = integers(1)?;
            (0..x.rank()).try_fold(x.clone(), |x, axis| {
                x.pad_with_zeros(axis, pads[axis], pads[axis + x.rank()])
            })
        }
        "ArgMax" if attribute("keepdims").i == Some(0) => x.argmax(axis()),
        "Gather" => x
            .index_select(&inputs[1].flatten_all()?, 0)?
            .reshape([inputs[1].dims(), &x.dims()[1..]].concat()),
        "ReduceL2" => x.sqr()?.sum_keepdim(side("axes"))?.sqrt(),
        "HardSigmoid" => {
            let [alpha, beta] = ["alpha", "beta"].map(|name| attribute(name).f.unwrap().into());
            x.affine(alpha, beta)?.clamp(0f32, 1f32)
        }
        "Relu" => x.relu(),
        "Sigmoid" => sigmoid(x),
        "Softmax" => softmax(x, axis()),
        "Concat" => Tensor::cat(inputs, axis()),
        "Flatten" => x.flatten_from(1),
        "MatMul" => x.broadcast_matmul(inputs[1]),
        "Gemm" if attribute("transB").i == Some(1) => add_third(x.matmul(&inputs[1].t()?)?),
        "Conv" => add_third(x.conv2d(inputs[1], side("pads"), side("strides"), 1, 1)?),
        "GlobalMaxPool" => x.max_keepdim(2)?.max_keepdim(3),
        "GlobalAveragePool" => x.mean_keepdim((2, 3)),
        "MaxPool" => {
            let pad = side("pads");
            let padded = x.pad_with_same(2, pad, pad)?.pad_with_same(3, pad, pad)?;
            padded.max_pool2d_with_stride(side("kernel_shape"), side("strides"))
        }
        "BatchNormalization" => {
            let [scale, shift, mean, variance] = [1, 2, 3, 4].map(|i| by_channel(inputs[i]));
            let deviation = (variance? + f64::from(attribute("epsilon").f.unwrap()))?.sqrt()?;
            x.broadcast_sub(&mean?)?.broadcast_mul(&(scale? / deviation)?)?.broadcast_add(&shift?)
        }
        "Reshape" => {
            let dims = integers(1)?.into_iter().enumerate();
            let dims = dims.map(|(axis, dim)| if dim == 0 { x.dims()[axis] } else { dim });
            x.reshape(dims.collect::<Vec<_>>())
        }
        other => panic!("{other} is new to this runtime"),
    }
}
