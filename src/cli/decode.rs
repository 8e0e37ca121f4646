use std::{
    fs::File,
    io::{self, IsTerminal, Read, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueHint};

use super::{
    DecoderArgs, ExitStatus,
    output::{self, BufferedStdout},
};
use crate::{
    decode::layers::LayerStep,
    files,
    model::{Json, limits, text},
};

/// Decode one pasted or saved payload, and say which layers it had
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap decode response.txt
  echo gaNrZXnNAQA= | shadowtap decode
  shadowtap decode response.txt --profile my-game.toml
  shadowtap decode request.bin --key shadowverse.udid=01234567-89ab-4cde-8f01-23456789abcd")]
pub(super) struct DecodeCommand {
    /// Raw bytes, base64 or hex [default: standard input]
    #[arg(value_hint = ValueHint::FilePath)]
    file: Option<PathBuf>,
    /// Print one line of JSON, with `layers` and `body`
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    decoders: DecoderArgs,
}

impl DecodeCommand {
    pub(super) fn run(self) -> Result<ExitStatus> {
        let (games, payload) = (self.decoders.load_games()?, self.read()?);
        let mut text = Vec::new();
        files::text_reader(&payload[..]).read_to_end(&mut text)?;
        // Ciphertext may start like a byte order mark, so the bytes as they are go first.
        let (body, steps) = match games.read_with_chosen_profiles(&[&payload, text.trim_ascii()]) {
            Some((Ok(body), steps)) => (body, steps),
            Some((Err(fault), steps)) => {
                steps.iter().for_each(show);
                return Err(fault).context("the profile cannot decode it");
            }
            None => (games.read_loose(&payload).or_else(|_| games.read_loose(text.trim_ascii())))
                .context("cannot decode it")?,
        };

        let mut out = BufferedStdout::new();
        if self.json {
            let layers: Vec<String> = steps.iter().map(|step| step.layer.to_string()).collect();
            out.json(&format!(r#"{{"layers":{},"body":{body}}}"#, Json::from_serialize(&layers)))?;
        } else {
            steps.iter().for_each(show);
            out.lines(&body.pretty())?;
        }
        out.flush()?;
        Ok(ExitStatus::Success)
    }

    fn read(&self) -> Result<Vec<u8>> {
        let source: Box<dyn Read> = match self.file.as_ref().filter(|path| path.as_os_str() != "-") {
            Some(path) => Box::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?),
            None => {
                if io::stdin().is_terminal() {
                    output::info(format_args!(
                        "Paste the payload, then press Enter and {}.",
                        if cfg!(windows) { "Ctrl-Z, Enter" } else { "Ctrl-D" }
                    ));
                }
                Box::new(io::stdin())
            }
        };
        let mut payload = Vec::new();
        source
            .take(limits::MAX_MESSAGE_BYTES as u64 + 1)
            .read_to_end(&mut payload)
            .context("cannot read the payload")?;
        ensure!(
            payload.len() <= limits::MAX_MESSAGE_BYTES,
            "the payload is larger than the limit of {}",
            text::format_size(limits::MAX_MESSAGE_BYTES as u64)
        );
        ensure!(!payload.trim_ascii().is_empty(), "the payload is empty");
        Ok(payload)
    }
}

/// A layer, and the start of what it gave.
fn show(step: &LayerStep) {
    let details: String =
        step.details.iter().map(|(name, value)| format!("  {name} {}", text::ascii_or_hex(value))).collect();
    let start = match str::from_utf8(&step.output) {
        Ok(text) if !text.contains('\0') => text::clip(text, 48),
        _ => text::clip(&hex::encode(&step.output[..step.output.len().min(25)]), 48),
    };
    let size = text::format_size(step.output.len() as u64);
    output::info(format_args!("{:<13} {size:>9}  {start}{details}", step.layer.to_string()));
}
