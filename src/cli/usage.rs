//! Wrong usage that clap cannot see, because it depends on the files or on several arguments.

use std::fmt;

/// Ends the command with the exit status of clap's own errors.
#[derive(Debug)]
pub struct Usage(pub String);

impl Usage {
    pub const STATUS: u8 = 2;
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}
