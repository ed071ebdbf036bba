//! NumPy's `.npy` files, written a row at a time.

use std::path::Path;

use anyhow::Result;
use npyz::{WriteOptions, WriterBuilder};

use super::atomic;

/// Appends a row.
pub type Push<'a> = dyn FnMut(&[f32]) -> Result<()> + 'a;

/// Writes, atomically, the matrix of the rows of `width` that `fill` pushes.
pub fn save(path: &Path, width: usize, fill: impl FnOnce(&mut Push) -> Result<()>) -> Result<()> {
    atomic::write_seekable(path, |file| {
        let options = WriteOptions::<f32>::new().default_dtype().writer(file);
        let mut writer = options.begin_2d(width as u64)?;
        fill(&mut |row| Ok(writer.extend(row.iter().copied())?))?;
        Ok(writer.finish()?)
    })
}
