//! `onecycle completions`.

use anyhow::Result;
use clap::Command;
use clap_complete::Shell;

use super::output;

/// Print a script that makes a shell complete commands and flags
#[derive(clap::Args)]
#[command(after_help = "Examples:
  onecycle completions bash > ~/.local/share/bash-completion/completions/onecycle
  onecycle completions fish > ~/.config/fish/completions/onecycle.fish")]
pub struct Args {
    /// The shell that will read the script
    shell: Shell,
}

pub fn run(args: Args, mut program: Command) -> Result<()> {
    // Through a buffer, because the generator panics at a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut program, env!("CARGO_BIN_NAME"), &mut script);
    output::line(String::from_utf8(script)?.trim_end())
}
