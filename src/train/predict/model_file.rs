//! `model.safetensors`: the weights, and everything else that prediction needs.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use candle_core::Tensor;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::Familiar;
use crate::data::Transforms;
use crate::kernels::Compute;
use crate::model::{Model, ModelSpec, Tensors};
use crate::run::tensor_file::{self, TensorFile};
use crate::task::{Provenance, Task, TaskSpec};

const KIND: &str = "model";

/// What a model file says beside its weights. It names no path and no time, so equal runs write
/// equal files.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelCard {
    /// A digest of the weights, which ties a run's kept outputs to them.
    pub id: String,
    #[serde(flatten)]
    pub network: ModelSpec,
    pub task: TaskSpec,
    pub transforms: Transforms,
    /// Models of release 0.1 have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub familiar: Option<Familiar>,
    /// Models of release 0.1 have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provenance: Option<Provenance>,
}

impl ModelCard {
    pub fn identify(weights: &Tensors) -> Result<String> {
        Ok(format!("{:016x}", digest_of(weights.values())?.digest()))
    }

    pub fn save(&self, path: &Path, weights: &Tensors) -> Result<()> {
        tensor_file::write(path, KIND, self, weights)
    }
}

/// A checked model file whose weights have not been read.
pub struct ModelFile {
    pub path: PathBuf,
    pub task: Box<dyn Task>,
    file: TensorFile<ModelCard>,
}

impl ModelFile {
    pub fn open(path: &Path) -> Result<Self> {
        let mut file = TensorFile::<ModelCard>::open(path, KIND)?;
        let task = file.description.task.build().with_context(|| damaged(path))?;
        file.description.network.outputs = task.outputs();
        Ok(Self { path: path.to_owned(), task, file })
    }

    pub fn card(&self) -> &ModelCard {
        &self.file.description
    }

    pub fn spec(&self) -> ModelSpec {
        self.card().network
    }

    pub fn tensors(&self) -> Result<Tensors> {
        self.file.tensors()
    }

    pub fn model(&self, compute: &Compute) -> Result<Model> {
        Model::from_tensors(self.spec(), compute, 0, &self.file.tensors()?)
            .with_context(|| damaged(&self.path))
    }

    /// Rewrites the file with `task`, such as the same one at another threshold.
    pub fn replace_task(self, task: TaskSpec) -> Result<()> {
        let weights = self.file.tensors()?;
        ModelCard { task, ..self.file.description }.save(&self.path, &weights)
    }
}

/// Hashes the tensors' values, in order.
pub(super) fn digest_of<'a>(tensors: impl Iterator<Item = &'a Tensor>) -> Result<Xxh3> {
    let mut digest = Xxh3::new();
    for tensor in tensors {
        digest.update(bytemuck::cast_slice(&tensor.flatten_all()?.to_vec1::<f32>()?));
    }
    Ok(digest)
}

fn damaged(path: &Path) -> String {
    format!("the model {} is damaged", path.display())
}

#[cfg(test)]
mod tests {
    use candle_core::Device;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    /// The JSON pointer of every value within `value`.
    fn pointers(value: &Value, path: &str) -> Vec<String> {
        let children: Vec<_> = match value {
            Value::Object(map) => map.iter().map(|(key, child)| (key.clone(), child)).collect(),
            Value::Array(list) => (0..).map(|index: u8| index.to_string()).zip(list).collect(),
            _ => Vec::new(),
        };
        let below =
            children.into_iter().flat_map(|(key, child)| pointers(child, &format!("{path}/{key}")));
        below.chain([path.to_owned()]).collect()
    }

    fn card() -> Value {
        json!({
            "id": "0",
            "arch": "resnet18",
            "layers": 4,
            "head": "book",
            "task": {"multi-label": {"labels": ["a", "b"], "threshold": 0.5}},
            "transforms": Transforms::default(),
        })
    }

    /// Opens a file with `card` and one small tensor, after `damage` to its bytes.
    fn open(card: &Value, damage: impl Fn(&mut Vec<u8>)) -> Result<(ModelFile, tempfile::TempDir)> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("model.safetensors");
        let weights = Tensors::from([("w".into(), Tensor::new(&[[1f32, 2.0]], &Device::Cpu)?)]);
        tensor_file::write(&path, KIND, card, &weights)?;
        let mut bytes = std::fs::read(&path)?;
        damage(&mut bytes);
        std::fs::write(&path, bytes)?;
        Ok((ModelFile::open(&path)?, folder))
    }

    #[test]
    fn a_card_with_an_unknown_key_is_refused() {
        let mut card = card();
        card["depth"] = json!(3);
        assert!(format!("{:#}", open(&card, |_| {}).err().unwrap()).contains("depth"));
    }

    #[test]
    fn the_safetensors_library_reads_the_file() {
        let (file, _folder) = open(&card(), |_| {}).unwrap();
        let tensors = candle_core::safetensors::load(&file.path, &Device::Cpu).unwrap();
        assert_eq!(tensors["w"].to_vec2::<f32>().unwrap(), [[1.0, 2.0]]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 100,
            rng_seed: RngSeed::Fixed(0),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_card_that_is_accepted_has_sane_sizes(
            pointer in prop::sample::select(pointers(&card(), "")),
            value in prop::sample::select(vec![
                json!(0), json!(-1), json!(u64::MAX), json!(1e300), json!(""), json!(null), json!([]), json!([0, 99_999]),
            ]),
        ) {
            let mut card = card();
            *card.pointer_mut(&pointer).unwrap() = value;
            if let Ok((file, _folder)) = open(&card, |_| {}) {
                prop_assert!((1..=1 << 24).contains(&file.card().transforms.images.size.area()));
                prop_assert_eq!(file.task.outputs(), 2);
            }
        }

        #[test]
        fn a_damaged_file_gives_no_more_numbers_than_it_holds(at: prop::sample::Index, byte in prop_oneof![any::<u8>(), b'0'..=b'9']) {
            if let Ok((file, _folder)) = open(&card(), |bytes| *at.get_mut(bytes) = byte) {
                let tensors = file.file.tensors().unwrap_or_default();
                prop_assert!(tensors.values().map(Tensor::elem_count).sum::<usize>() <= 2);
            }
        }
    }
}
