//! The flags that every command takes.

use clap::{Args, Command};
use onecycle::kernels::{DeviceChoice, KernelChoice, Precision};
use onecycle::run::Hardware;

/// The commands that run no network.
const WITHOUT_NETWORK: [&str; 6] =
    ["compare", "completions", "export", "info", "init", "show-batch"];

#[derive(Args)]
#[command(next_help_heading = "General options")]
pub struct GlobalArgs {
    /// Where the network runs: auto, cpu, cuda or cuda:N [default: auto]
    #[arg(long, global = true)]
    device: Option<DeviceChoice>,
    /// The number of threads [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// The number format of the network's activations [default: auto]
    #[arg(long, global = true)]
    precision: Option<Precision>,
    /// What computes the network's body [default: tuned]
    #[arg(long, global = true)]
    kernels: Option<KernelChoice>,
    /// Print results as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl GlobalArgs {
    pub fn hardware(&self) -> Hardware {
        Hardware {
            device: self.device,
            threads: self.threads.map(usize::from),
            precision: self.precision,
            kernels: self.kernels,
        }
    }
}

/// The flags that mean nothing to `command`. It takes them all the same, so that a script can
/// give one set of them to every command.
pub fn idle_flags(command: &str) -> &'static [&'static str] {
    match command {
        "completions" => &["device", "precision", "kernels", "threads", "json"],
        _ if WITHOUT_NETWORK.contains(&command) => &["device", "precision", "kernels"],
        _ => &[],
    }
}

/// Takes each command's idle flags out of its help.
pub fn hide_idle_flags(program: Command) -> Command {
    let flags: Vec<_> = program.get_arguments().cloned().collect();
    program.mut_subcommands(|command| {
        let idle = idle_flags(command.get_name());
        let hidden = flags.iter().filter(|flag| idle.contains(&flag.get_id().as_str()));
        // A command's own flag takes the place of the program's of that name.
        command.args(hidden.map(|flag| flag.clone().hide(true)))
    })
}
