//! `onecycle report`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use super::{Context, ModelArgs, output};

/// Write a run's report.html again, or a report on other data
#[derive(clap::Args)]
#[command(after_help = "Examples:
  onecycle report
  onecycle report --run runs/pets-1 --data test-photos/ --out test.html")]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// The file to write [default: report.html in the run's folder, or report-NAME.html for other data]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    if let Some(out) = &args.out {
        // A slip must not replace the model or a table.
        let is_page = out.extension().is_some_and(|end| end == "html" || end == "htm");
        ensure!(is_page, "--out names the report's file, so it must end in .html");
    }
    let trained = args.model.open(context)?;
    let path = trained.report(args.out.as_deref(), context.hardware, &context.terminal)?;
    let path = path.display().to_string();
    if context.json { output::json(&json!({ "report": path })) } else { output::line(path) }
}
