//! `onecycle bench`.

use anyhow::{Result, ensure};
use onecycle::bench::{Bench, Speed};
use onecycle::kernels::{Compute, Phase, Timing};
use onecycle::model::Arch;
use onecycle::progress::Progress;
use onecycle::size::Size;
use serde_json::{Value, json};

use super::context::Context;
use super::output;

/// Time a training or inference step on random weights, or check the kernels
#[derive(clap::Args)]
#[command(after_help = "Example:\n  onecycle bench --arch resnet50 --size 128 --phase frozen")]
pub struct Args {
    /// The body to time
    #[arg(long, default_value = "resnet50")]
    arch: Arch,
    /// The size of the images: a side, or HEIGHTxWIDTH
    #[arg(long, default_value = "128")]
    size: Size,
    /// The kind of step to time
    #[arg(long, default_value = "unfrozen")]
    phase: Phase,
    /// The number of images in a step
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..))]
    batch_size: u16,
    /// Show the time of each layer and pass, and its share of this machine's peak
    #[arg(long)]
    profile: bool,
    /// First compare every kernel with its reference on this device
    #[arg(long)]
    verify: bool,
}

pub fn run(mut args: Args, context: &Context) -> Result<()> {
    let compute = Compute::start(context.hardware.options())?.wait(&context.terminal)?;
    let compute = args.arch.compute(&if args.verify { compute.despite_faults() } else { compute });
    args.arch.round(&mut args.size).inspect(|note| context.terminal.note(note));
    let count = usize::from(args.batch_size);
    context.terminal.note(&format!("{} at {}, batch {count}, on {compute}", args.arch, args.size));
    let mut bench = Bench::new(&compute, args.arch, count, args.size, args.phase)?;
    bench.require_room()?;
    let verified = args.verify.then(|| verify(&bench, context)).transpose()?;
    let speed = bench.speed(false)?;
    let profiled = args.profile.then(|| bench.speed(true)).transpose()?;
    let peak = args.profile.then(|| bench.peak()).flatten();
    let images = count as f64 / speed.seconds;
    let ms = speed.seconds * 1e3;
    let gflops = speed.flops / speed.seconds / 1e9;
    if context.json {
        let mut result = json!({"images_per_second": images, "ms_per_step": ms, "gflops": gflops, "compute": compute.to_string()});
        if let Some(verified) = verified {
            result["verified"] = verified;
        }
        if let Some(profiled) = profiled {
            result["peak_gflops"] = json!(peak.map(|peak| peak / 1e9));
            result["profile"] = json!(profiled.timings);
        }
        return output::json(&result);
    }
    if let Some(profiled) = profiled {
        profile(&profiled, peak)?;
    }
    output::line(format!(
        "{images:.1} images/s, {ms:.2} ms a step, {gflops:.0} GFLOP/s of plain multiplication"
    ))
}

fn verify(bench: &Bench, context: &Context) -> Result<Value> {
    let mut checks = Vec::new();
    let mut failed = 0;
    for check in bench.verify() {
        let (kernel, difference) = check?;
        let verdict = if difference.passes() { "ok" } else { "FAILED" };
        context.terminal.note(&format!("{verdict}: {kernel}: {difference}"));
        failed += usize::from(!difference.passes());
        checks.push(
            json!({"kernel": kernel, "error": difference.error, "tolerance": difference.tolerance}),
        );
    }
    ensure!(
        failed == 0,
        "{failed} of {} kernels disagree with the reference; until that is mended, use --kernels candle",
        checks.len()
    );
    Ok(checks.into())
}

/// A GPU has no `peak`, and its passes overlap in a real step, so they leave no rest.
fn profile(speed: &Speed, peak: Option<f64>) -> Result<()> {
    let row = |names: [String; 3], seconds: f64, flops: f64| {
        let rate = [
            format!("{:.0}", flops / seconds / 1e9),
            peak.map_or(String::new(), |peak| format!("{:.0}%", 100.0 * flops / seconds / peak)),
        ];
        let rate = rate.map(|cell| if flops > 0.0 { cell } else { String::new() });
        names.into_iter().chain([format!("{:.3}", seconds * 1e3)]).chain(rate).collect()
    };
    let mut passes: Vec<_> = speed.timings.iter().map(|timing| timing.pass).collect();
    passes.sort();
    passes.dedup();
    let total = |of: &dyn Fn(&&Timing) -> bool| {
        let timings = speed.timings.iter().filter(of);
        timings.fold((0.0, 0.0), |(seconds, flops), timing| {
            (seconds + timing.seconds, flops + timing.flops)
        })
    };

    let layers = speed.timings.iter().map(|timing| {
        row(
            [timing.layer.clone(), timing.operation.clone(), timing.pass.to_string()],
            timing.seconds,
            timing.flops,
        )
    });
    let totals = passes.into_iter().map(|pass| {
        let (seconds, flops) = total(&|timing| timing.pass == pass);
        row(["all".into(), String::new(), pass.to_string()], seconds, flops)
    });
    let rest = row(
        ["head, loss and AdamW".into(), String::new(), String::new()],
        speed.seconds - total(&|_| true).0,
        0.0,
    );
    output::table(
        &["layer", "operation", "pass", "ms", "GFLOP/s", "of peak"],
        layers.chain(totals).chain(peak.map(|_| rest)),
    )?;
    let Some(peak) = peak else {
        return output::line("\nEach pass was timed alone. In a real step they overlap.");
    };
    output::line(format!(
        "\nThe peak is {:.0} GFLOP/s. Winograd's layers can pass it: they multiply less than is counted.",
        peak / 1e9
    ))
}
