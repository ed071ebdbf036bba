//! Ctrl-C and SIGTERM. They end the process at once, unless the training loop is running: that
//! stops by itself, after a checkpoint. A second signal always ends it at once.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use super::terminal;

pub const STATUS: u8 = 130;
const POLL: Duration = Duration::from_millis(20);

#[derive(Clone, Default)]
pub struct Interrupt {
    raised: Arc<AtomicBool>,
    deferred: Arc<AtomicBool>,
    farewell: Arc<OnceLock<String>>,
}

impl Interrupt {
    pub fn watch() -> Result<Self> {
        let interrupt = Self::default();
        for signal in [SIGINT, SIGTERM] {
            flag::register(signal, interrupt.raised.clone())?;
        }
        // With any handler, a write past the file size limit is an error instead of a death.
        #[cfg(unix)]
        flag::register(signal_hook::consts::SIGXFSZ, Arc::<AtomicBool>::default())?;
        let watcher = interrupt.clone();
        std::thread::Builder::new().spawn(move || watcher.wait())?;
        Ok(interrupt)
    }

    fn wait(&self) -> Result<()> {
        while !self.is_raised() {
            std::thread::sleep(POLL);
        }
        if !self.deferred.load(SeqCst) {
            terminal::message(self.farewell());
            // Without the exit handlers of NVIDIA's libraries, which other threads may be in.
            signal_hook::low_level::exit(STATUS.into());
        }
        // Only now, since `timeout` and some shells deliver one signal twice in quick succession.
        std::thread::sleep(10 * POLL);
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_shutdown(signal, STATUS.into(), self.raised.clone())?;
        }
        Ok(())
    }

    pub fn is_raised(&self) -> bool {
        self.raised.load(SeqCst)
    }

    /// From now on, the caller polls [`Self::is_raised`].
    pub fn defer(&self) {
        self.deferred.store(true, SeqCst);
    }

    pub fn set_farewell(&self, message: String) {
        self.farewell.get_or_init(|| message);
    }

    /// What to say on being interrupted.
    pub fn farewell(&self) -> &str {
        self.farewell.get().map_or("interrupted", String::as_str)
    }
}
