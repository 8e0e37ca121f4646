//! The flags that `diff`, `verify` and `coverage` share: which differences count, and the baseline of known ones.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Args, ValueHint};

use super::output;
use crate::{
    analyse::{Baseline, ExactPath, IgnorePattern, ShapeComparer},
    decode::Games,
    files,
    model::{Finding, text},
};

/// Which differences count, and how they are quoted.
#[derive(Args)]
pub(super) struct JudgingArgs {
    /// Also compare the values under this path, or under NAME:/PATH
    #[arg(long, value_name = "PATH")]
    exact: Vec<ExactPath>,
    /// Say nothing of this path and all under it, of this message, or of NAME:/PATH
    #[arg(long, value_name = "PATH")]
    ignore: Vec<IgnorePattern>,
    /// Say nothing of the findings in this file
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    baseline: Option<PathBuf>,
    /// Also report keys that the reference does not have
    #[arg(long)]
    strict: bool,
    /// Quote values as they are, not scrubbed
    #[arg(long)]
    keep_secrets: bool,
}

impl JudgingArgs {
    pub(super) fn comparer(&self, games: &Games) -> Result<ShapeComparer> {
        let baseline = match &self.baseline {
            Some(path) => read_baseline(path)?,
            None => Baseline::default(),
        };
        Ok(ShapeComparer {
            games: games.clone(),
            strict: self.strict,
            keep_secrets: self.keep_secrets,
            ignored: self.ignore.clone(),
            exact: self.exact.clone(),
            baseline,
            scrubber: None,
        })
    }
}

/// The flags of the commands that print findings, which can also accept them.
#[derive(Args)]
pub(super) struct ComparisonArgs {
    #[command(flatten)]
    judging: JudgingArgs,
    /// Accept all that is found now, by writing it to this file as a baseline
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, conflicts_with = "baseline")]
    write_baseline: Option<PathBuf>,
}

impl ComparisonArgs {
    pub(super) fn comparer(&self, games: &Games) -> Result<ShapeComparer> {
        self.judging.comparer(games)
    }

    /// With `--write-baseline`, writes the findings to that file and clears them. Otherwise does nothing.
    pub(super) fn move_to_new_baseline(&self, findings: &mut Vec<Finding>) -> Result<()> {
        let Some(path) = &self.write_baseline else {
            return Ok(());
        };
        if path.exists() {
            read_baseline(path).context("--write-baseline replaces only a baseline")?;
        }

        let baseline = Baseline::from_findings(&*findings);
        files::write_output(path, baseline.to_text()).with_context(|| format!("cannot write {}", path.display()))?;
        output::info(format_args!("wrote {} to {}", text::pluralize(findings.len() as u64, "finding"), path.display()));
        findings.clear();
        Ok(())
    }
}

fn read_baseline(path: &Path) -> Result<Baseline> {
    Baseline::parse(&files::read_text(path)?).with_context(|| format!("cannot read the baseline {}", path.display()))
}

/// Tells the user how many lines of the baseline matched none of the `suppressed` findings, if any did not.
pub(super) fn report_stale_baseline(suppressed: &[Finding], comparer: &ShapeComparer) {
    let stale = comparer.baseline.count_stale(suppressed);
    if stale > 0 {
        output::info(format_args!("no longer found: {} of the baseline", text::pluralize(stale as u64, "line")));
    }
}

/// The end of the summary line, which counts the findings that were suppressed. Empty if there were none.
pub(super) fn describe_suppressed(suppressed: &[Finding]) -> String {
    if suppressed.is_empty() { String::new() } else { format!(", apart from {} known", suppressed.len()) }
}
