//! Making sure of the memory for a large image before decoding it. A failed allocation would end
//! the process, and a small file can claim a huge picture.

use std::hint::black_box;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, ensure};

use crate::memory::Memory;
use crate::size::Size;

/// An image that takes fewer bytes is decoded without asking.
const LARGE: u64 = 32_000_000;
/// An image that takes more bytes waits for any other that does.
const HUGE: u64 = 256_000_000;
/// What must be left for the other threads and for resizing.
const MARGIN: u64 = 64_000_000;

static HUGE_IMAGE: Mutex<()> = Mutex::new(());

/// Refuses an image whose decoding takes more `bytes` than there are. The result must be held
/// while it is decoded.
pub fn reserve(size: Size, bytes: u64) -> Result<Option<MutexGuard<'static, ()>>> {
    if bytes < LARGE {
        return Ok(None);
    }
    let turn = (bytes >= HUGE).then(|| HUGE_IMAGE.lock().unwrap_or_else(PoisonError::into_inner));
    let wanted = bytes + MARGIN;
    ensure!(
        (bytes < HUGE || wanted <= Memory::now().available) && can_allocate(wanted),
        "the image is {} by {} pixels and takes {} MB to decode, which is more memory than is left",
        size.width,
        size.height,
        bytes / 1_000_000
    );
    Ok(turn)
}

/// A limit on the address space shows only when an allocation is tried. The pages are never
/// touched.
fn can_allocate(bytes: u64) -> bool {
    let mut trial = Vec::<u8>::new();
    let is_granted =
        usize::try_from(bytes).is_ok_and(|bytes| trial.try_reserve_exact(bytes).is_ok());
    black_box(&trial);
    is_granted
}
