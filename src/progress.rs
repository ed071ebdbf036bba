//! How the library tells its caller about slow work. The library itself never prints.

/// What a piece of work is counted in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Bytes,
    Images,
}

/// Follows one piece of work at a time, such as a download or the decoding pass.
pub trait Progress: Sync {
    fn start(&self, _what: &str, _total: Option<u64>, _unit: Unit) {}
    /// Called from any thread.
    fn advance(&self, _amount: u64) {}
    fn finish(&self) {}
    /// Something that the user should know, and that does not stop the work.
    fn note(&self, _message: &str) {}
    /// Says why the work stands still, which matters even where other notes are left out.
    fn waiting(&self, message: &str) {
        self.note(message);
    }
}

/// Ignores all progress.
pub struct Silent;

impl Progress for Silent {}
