//! The one thread pool that all work shares.

use anyhow::{Context, Result, ensure};

/// Sizes the pool. The default is a thread for each core, and honours a container's CPU limit.
pub fn use_threads(threads: Option<usize>) -> Result<()> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(count(threads)?);
    pool.build_global().context("cannot start the threads")
}

/// Keeps candle to that pool. Left alone it starts a second one, which spins between operations on
/// the cores that the kernels need.
///
/// # Safety
///
/// Candle takes its settings from the environment alone, and this writes there. So the program
/// must not have started any other thread.
#[expect(unsafe_code)]
pub unsafe fn confine_candle(threads: Option<usize>) -> Result<()> {
    let threads = count(threads)?.to_string();
    // SAFETY: the caller promises that no other thread can read the environment.
    unsafe {
        std::env::set_var("RAYON_NUM_THREADS", threads);
        std::env::set_var("CANDLE_NUM_THREADS", "1");
    }
    Ok(())
}

fn count(threads: Option<usize>) -> Result<usize> {
    const LIMIT: usize = 1024;
    let available = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = threads.unwrap_or(available.min(LIMIT));
    ensure!((1..=LIMIT).contains(&threads), "the number of threads must be from 1 to {LIMIT}");
    Ok(threads)
}
