//! A safetensors file of f32 tensors with a versioned JSON description in its metadata.
//!
//! Tensors are streamed one at a time, so that a file is never in memory twice, and the
//! description can be read without them. Each of the two is checked against a digest as it is read.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use candle_core::{Device, Tensor};
use rayon::prelude::*;
use safetensors::tensor::{Dtype, Metadata, TensorInfo};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;

use super::atomic;
use super::seal::{self, Seal};
use crate::model::Tensors;

pub const FORMAT_VERSION: u32 = 1;

/// `kind` names what the file is, such as "model". Equal arguments give equal bytes.
pub fn write(
    path: &Path,
    kind: &str,
    description: &impl Serialize,
    tensors: &Tensors,
) -> Result<()> {
    write_and_tell(path, kind, description, tensors, || {})
}

/// Writes as [`write()`] does, and calls `copied` after reading the tensors but before waiting for
/// the disk.
pub fn write_and_tell(
    path: &Path,
    kind: &str,
    description: &impl Serialize,
    tensors: &Tensors,
    copied: impl FnOnce(),
) -> Result<()> {
    let entries = BTreeMap::from([
        ("format", format_name(kind)),
        ("format_version", FORMAT_VERSION.to_string()),
        ("description", serde_json::to_string(description)?),
    ]);
    let mut infos = BTreeMap::new();
    let mut end = 0;
    for (name, tensor) in tensors {
        let start = end;
        end += tensor.elem_count() * size_of::<f32>();
        let shape = tensor.dims().to_vec();
        infos.insert(
            name.as_str(),
            TensorInfo { dtype: Dtype::F32, shape, data_offsets: (start, end) },
        );
    }
    let header = |tensor_digests: &[u128]| {
        let shapes = infos.iter().map(|(&name, info)| (name, &info.shape[..])).collect();
        let digests = seal::entries(&entries["description"], &shapes, tensor_digests);
        let mut header = json!({"__metadata__": entries});
        digests.into_iter().for_each(|(key, digest)| header["__metadata__"][key] = digest.into());
        infos.iter().for_each(|(name, info)| header[name] = json!(info));
        let mut header = header.to_string().into_bytes();
        header.resize(header.len().next_multiple_of(8), b' ');
        [&(header.len() as u64).to_le_bytes()[..], &header].concat()
    };
    atomic::write_seekable(path, |file| {
        // Digests have a fixed length, so the header can be written again once they are known.
        file.write_all(&header(&[]))?;
        let mut digests = Vec::new();
        for (name, tensor) in tensors {
            let values = tensor.flatten_all()?.to_vec1::<f32>()?;
            require_finite(name, &values)?;
            digests.push(seal::digest(&values));
            file.write_all(bytemuck::cast_slice(&values))?;
        }
        copied();
        file.rewind()?;
        Ok(file.write_all(&header(&digests))?)
    })
}

/// Reads a whole file, only to see that it is undamaged.
pub fn verify(path: &Path, kind: &str) -> Result<()> {
    TensorFile::<IgnoredAny>::open(path, kind)?.tensors().map(drop)
}

/// Whether release 0.1 wrote the file, as its lack of digests shows.
pub fn is_of_first_release(path: &Path, kind: &str) -> Result<bool> {
    Ok(!matches!(TensorFile::<IgnoredAny>::open(path, kind)?.seal, Seal::Digest(_)))
}

/// An opened file whose header agrees with its length: no tensor is larger than the file.
pub struct TensorFile<T> {
    pub description: T,
    path: PathBuf,
    layout: Metadata,
    seal: Seal,
    data_start: u64,
    /// Tensors are read through handles of their own, which must find the file that was opened.
    modified: SystemTime,
}

impl<T: DeserializeOwned + Sync> TensorFile<T> {
    pub fn open(path: &Path, kind: &str) -> Result<Self> {
        let attempt = || -> Result<Self> {
            let file = File::open(path)?;
            let modified = file.metadata()?.modified()?;
            let (layout, data_start) = read_header(file)?;
            let description = description(&layout, kind)?;
            Ok(Self {
                seal: Seal::check(&layout, description)?,
                description: serde_json::from_str(description)
                    .context("its description is damaged")?,
                path: path.to_owned(),
                layout,
                data_start,
                modified,
            })
        };
        attempt().with_context(|| format!("cannot read the {kind} {}", path.display()))
    }

    pub fn tensors(&self) -> Result<Tensors> {
        let attempt = || {
            let read: BTreeMap<_, _> = (self.layout.tensors().into_par_iter())
                .map(|(name, info)| self.read(&name, info).map(|tensor| (name, tensor)))
                .collect::<Result<_>>()?;
            let (tensors, digests): (Tensors, Vec<_>) =
                read.into_iter().map(|(name, (tensor, digest))| ((name, tensor), digest)).unzip();
            self.seal.check_tensors(&tensors, &digests).map(|()| tensors)
        };
        attempt().with_context(|| format!("cannot read {}", self.path.display()))
    }

    /// The tensor and its digest, which is taken while its values are still in the cache.
    fn read(&self, name: &str, info: &TensorInfo) -> Result<(Tensor, u128)> {
        ensure!(info.dtype == Dtype::F32, "{name} is {}, not F32", info.dtype);
        let (start, end) = info.data_offsets;
        let mut values = vec![0f32; (end - start) / size_of::<f32>()];
        let mut file = File::open(&self.path)?;
        ensure!(
            file.metadata()?.modified()? == self.modified,
            "it was replaced while in use; try again"
        );
        file.seek(SeekFrom::Start(self.data_start + start as u64))?;
        file.read_exact(bytemuck::cast_slice_mut(&mut values))?;
        require_finite(name, &values).context(seal::DAMAGED)?;
        let digest = seal::digest(&values);
        Ok((Tensor::from_vec(values, info.shape.as_slice(), &Device::Cpu)?, digest))
    }
}

/// The tensors' layout, and where in the file their data starts.
fn read_header(mut file: File) -> Result<(Metadata, u64)> {
    const CUT: &str = "the file is cut short, probably by an unfinished copy";
    const FOREIGN: &str = "it is not a safetensors file";
    let file_bytes = file.metadata()?.len();
    let mut length = [0; 8];
    let mut brace = [0];
    ensure!(file_bytes > 8, CUT);
    file.read_exact(&mut length)?;
    file.read_exact(&mut brace)?;
    ensure!(&brace == b"{", FOREIGN);
    let header_bytes = u64::from_le_bytes(length);
    ensure!(header_bytes <= file_bytes - 8, CUT);
    let data_start = 8 + header_bytes;
    file.seek(SeekFrom::Start(8))?;
    let header = BufReader::new(file.take(header_bytes));
    // Deserialising checks that shapes and offsets agree and leave no gap.
    let layout: Metadata = serde_json::from_reader(header).context(FOREIGN)?;
    let expected = layout.data_len() as u64;
    let found = file_bytes - data_start;
    ensure!(found >= expected, "{CUT}: it holds {found} of {expected} bytes");
    ensure!(found == expected, "the file is damaged: it is longer than its header says");
    Ok((layout, data_start))
}

fn description<'a>(layout: &'a Metadata, kind: &str) -> Result<&'a str> {
    let entry = |key: &str| layout.metadata().as_ref()?.get(key);
    match entry("format") {
        Some(format) if *format == format_name(kind) => {}
        Some(format) if format.starts_with("onecycle-") => {
            bail!("it is a {format} file, not a {kind}")
        }
        _ => bail!(
            "it is a safetensors file, but not a onecycle {kind}; \
             to fine-tune from pretrained weights, name them in `model.weights`"
        ),
    }
    match entry("format_version").and_then(|version| version.parse::<u32>().ok()) {
        Some(FORMAT_VERSION) => {}
        Some(version) if version > FORMAT_VERSION => bail!(
            "it has format version {version}, which is newer than this program's \
             {FORMAT_VERSION}; update onecycle"
        ),
        _ => bail!("the file is damaged: it has no valid format version"),
    }
    Ok(entry("description").map_or("", String::as_str))
}

fn format_name(kind: &str) -> String {
    format!("onecycle-{kind}")
}

fn require_finite(name: &str, values: &[f32]) -> Result<()> {
    // A fold vectorises, where `all` would stop to branch on each value.
    let finite = values.iter().fold(true, |finite, value| finite & value.is_finite());
    ensure!(finite, "{name} holds numbers that are not finite");
    Ok(())
}
