//! Calling a codec that panics on damaged files.

use std::cell::Cell;
use std::panic::{self, UnwindSafe};
use std::sync::Once;

thread_local! {
    /// Whether this thread is within [`contain`].
    static IS_CONTAINED: Cell<bool> = const { Cell::new(false) };
}

/// `None` if `decode` panics, and then nothing is printed. Any other panic is reported as before.
pub fn contain<T>(decode: impl FnOnce() -> T + UnwindSafe) -> Option<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_CONTAINED.get() {
                report(info);
            }
        }));
    });
    let before = IS_CONTAINED.replace(true);
    let decoded = panic::catch_unwind(decode);
    IS_CONTAINED.set(before);
    decoded.ok()
}
