//! The digests by which a tensor file shows that it is as it was written.
//!
//! They cover what the file means and not how its header is laid out, so another safetensors
//! library may save it again. They guard against accidents, and are no signature.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use safetensors::tensor::Metadata;
use serde::Deserialize;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use crate::model::Tensors;

pub const DAMAGED: &str = "the file is damaged; restore it from a copy, or train again";

const HEADER_DIGEST: &str = "header_digest";
const TENSORS_DIGEST: &str = "tensors_digest";

/// Training never leaves this many zeros in a row in a convolution, but a hole in a file does.
const HOLE: usize = 4096;

/// Each tensor's shape, by its name.
type Shapes<'a> = BTreeMap<&'a str, &'a [usize]>;

pub fn digest(values: &[f32]) -> u128 {
    xxh3_128(bytemuck::cast_slice(values))
}

/// A file's two entries of metadata. `tensor_digests` are in the order of the tensors' names.
pub fn entries(
    description: &str,
    shapes: &Shapes,
    tensor_digests: &[u128],
) -> [(&'static str, String); 2] {
    let tensors = combined(tensor_digests);
    [(HEADER_DIGEST, of_header(description, shapes, &tensors)), (TENSORS_DIGEST, tensors)]
}

/// What a file's tensors are held to.
pub enum Seal {
    Digest(String),
    /// Release 0.1 wrote no digests, but a model's `id` is one of its weights.
    ModelId(String),
    /// Any other file of that release has no seal.
    Absent,
}

impl Seal {
    /// Checks the header, without reading any tensor.
    pub fn check(layout: &Metadata, description: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Identified {
            id: String,
        }
        let entry = |key| layout.metadata().as_ref()?.get(key);
        match [HEADER_DIGEST, TENSORS_DIGEST].map(entry) {
            [Some(header), Some(tensors)] => {
                let infos = layout.tensors();
                let shapes = infos.iter().map(|(name, info)| (name.as_str(), &info.shape[..]));
                ensure!(
                    *header == of_header(description, &shapes.collect(), tensors),
                    "its description does not match its digest: {DAMAGED}"
                );
                Ok(Self::Digest(tensors.clone()))
            }
            [None, None] => Ok(serde_json::from_str(description)
                .map_or(Self::Absent, |Identified { id }| Self::ModelId(id))),
            _ => bail!("one of its digests is missing: {DAMAGED}"),
        }
    }

    /// `digests` are those of `tensors`, in their order.
    pub fn check_tensors(&self, tensors: &Tensors, digests: &[u128]) -> Result<()> {
        let is_whole = match self {
            Self::Digest(expected) => combined(digests) == *expected,
            Self::ModelId(id) => model_id(tensors)? == *id,
            Self::Absent => return require_no_hole(tensors),
        };
        ensure!(is_whole, "its numbers do not match their digest: {DAMAGED}");
        Ok(())
    }
}

fn combined(digests: &[u128]) -> String {
    let bytes: Vec<_> = digests.iter().flat_map(|digest| digest.to_le_bytes()).collect();
    format!("{:032x}", xxh3_128(&bytes))
}

fn of_header(description: &str, shapes: &Shapes, tensors_digest: &str) -> String {
    let shapes = serde_json::json!(shapes).to_string();
    combined(&[description, &shapes, tensors_digest].map(|part| xxh3_128(part.as_bytes())))
}

/// Computes the id as release 0.1 did.
fn model_id(tensors: &Tensors) -> Result<String> {
    let mut digest = Xxh3::new();
    for tensor in tensors.values() {
        digest.update(bytemuck::cast_slice(&tensor.flatten_all()?.to_vec1::<f32>()?));
    }
    Ok(format!("{:016x}", digest.digest()))
}

/// The optimiser's moments are rightly 0 for a layer that has not been trained.
fn require_no_hole(tensors: &Tensors) -> Result<()> {
    let is_convolution = |name: &str| name.contains("conv") && !name.starts_with("optimiser/");
    for (name, tensor) in tensors.iter().filter(|(name, _)| is_convolution(name)) {
        let values = tensor.flatten_all()?.to_vec1::<f32>()?;
        let has_hole = values.split(|value| value.to_bits() != 0).any(|zeros| zeros.len() >= HOLE);
        ensure!(!has_hole, "{name} has a hole of zeros: {DAMAGED}");
    }
    Ok(())
}
