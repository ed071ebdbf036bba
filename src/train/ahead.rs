//! Making the next batches while a GPU learns from this one.

use std::sync::mpsc::sync_channel;
use std::thread;

use crate::kernels::Compute;

/// At most this many batches wait for the GPU.
const READY: usize = 2;

/// Gives `consume` the `batches`, in order. On a CPU each is made when it is asked for, since the
/// kernels need every core.
pub(super) fn ahead<T: Send, R>(
    compute: &Compute,
    mut batches: impl Iterator<Item = T> + Send,
    consume: impl FnOnce(&mut dyn Iterator<Item = T>) -> R,
) -> R {
    if compute.device().is_cpu() {
        return consume(&mut batches);
    }
    thread::scope(|scope| {
        let (sender, ready) = sync_channel(READY);
        scope.spawn(move || batches.all(|batch| sender.send(batch).is_ok()));
        consume(&mut ready.into_iter())
    })
}
