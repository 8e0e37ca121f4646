//! `shadowtap decode`: decodes one payload from a file or stdin, and lists the layers that it had.

use std::{
    fs::File,
    io::{self, IsTerminal, Read, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueHint};

use super::{
    decoder_args::DecoderArgs,
    exit_status::ExitStatus,
    output::{self, BufferedStdout},
};
use crate::{
    decode::{Games, layers::LayerStep},
    files,
    model::{HttpHead, Json, limits, text},
};

/// How much of each layer's output is shown.
const PREVIEW_WIDTH: usize = 48;

/// Decode one pasted or saved payload, and say which layers it had
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap decode response.txt
  echo gaNrZXnNAQA= | shadowtap decode
  shadowtap decode response.txt --profile my-game.toml
  shadowtap decode body.txt --profile my-game.toml --url /login -H \"X-Iv: 0123456789abcdef\"
  shadowtap decode request.bin --key shadowverse.udid=01234567-89ab-4cde-8f01-23456789abcd")]
pub(super) struct DecodeCommand {
    /// Raw bytes, base64 or hex [default: standard input]
    #[arg(value_hint = ValueHint::FilePath)]
    file: Option<PathBuf>,
    /// The request's URL or path, for a profile that reads it. A payload in its query needs no file
    #[arg(long)]
    url: Option<String>,
    /// A header of the message or of its request, for a profile that takes a key or a signature from it
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// Print one line of JSON, with `layers` and `body`
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    decoders: DecoderArgs,
}

impl DecodeCommand {
    pub(super) fn run(self) -> Result<ExitStatus> {
        let games = self.decoders.load_games()?;
        let head = self.head()?;
        let has_only_query = self.file.is_none() && head.url.contains('?') && io::stdin().is_terminal();
        let payload = if has_only_query { Vec::new() } else { self.read_payload()? };
        ensure!(!payload.trim_ascii().is_empty() || head.url.contains('?'), "the payload is empty");
        let (body, steps) = decode(&games, &payload, &head)?;

        let mut out = BufferedStdout::new();
        if self.json {
            let layers: Vec<String> = steps.iter().map(|step| step.layer.to_string()).collect();
            out.write_json(&format!(r#"{{"layers":{},"body":{body}}}"#, Json::from_serialize(&layers)))?;
        } else {
            print_steps(&steps);
            out.write_lines(&body.pretty())?;
        }
        out.flush()?;
        Ok(ExitStatus::Success)
    }

    /// Returns the head that `--url` and `--header` describe.
    fn head(&self) -> Result<HttpHead> {
        let mut headers = Vec::new();
        for header in &self.header {
            let (name, value) = header.split_once(':').context("a --header is NAME: VALUE")?;
            headers.push((name.trim(), value.trim()));
        }
        Ok(HttpHead::request("POST", self.url.as_deref().unwrap_or_default(), headers))
    }

    fn read_payload(&self) -> Result<Vec<u8>> {
        let max_bytes = limits::MAX_MESSAGE_BYTES as u64;
        let mut payload = Vec::new();
        self.open_input()?.take(max_bytes + 1).read_to_end(&mut payload).context("cannot read the payload")?;
        ensure!(
            payload.len() as u64 <= max_bytes,
            "the payload is larger than the limit of {}",
            text::format_size(max_bytes)
        );
        Ok(payload)
    }

    fn open_input(&self) -> Result<Box<dyn Read>> {
        if let Some(path) = &self.file
            && path.as_os_str() != "-"
        {
            let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
            return Ok(Box::new(file));
        }
        if io::stdin().is_terminal() {
            let end_of_input = if cfg!(windows) { "Ctrl-Z, Enter" } else { "Ctrl-D" };
            output::info(format_args!("Paste the payload, then press Enter and {end_of_input}."));
        }
        Ok(Box::new(io::stdin()))
    }
}

/// Decodes with the profiles that `--profile` names, or else by guessing the layers.
fn decode(games: &Games, payload: &[u8], head: &HttpHead) -> Result<(Json, Vec<LayerStep>)> {
    let mut as_text = Vec::new();
    files::text_reader(payload).read_to_end(&mut as_text)?;
    let as_text = as_text.trim_ascii();

    // Ciphertext may start like a byte order mark, so the unchanged bytes are tried first.
    match games.read_with_chosen_profiles(&[payload, as_text], head) {
        Some((Ok(body), steps)) => Ok((body, steps)),
        Some((Err(error), steps)) => {
            print_steps(&steps);
            Err(error).context("the profile cannot decode it")
        }
        None => games.read_loose(payload).or_else(|_| games.read_loose(as_text)).context("cannot decode it"),
    }
}

/// Prints each layer to stderr, with the size and the start of its output.
fn print_steps(steps: &[LayerStep]) {
    for step in steps {
        let size = text::format_size(step.output.len() as u64);
        let mut line = format!("{:<13} {size:>9}  {}", step.layer.to_string(), preview(&step.output));
        for (name, value) in &step.details {
            line += &format!("  {name} {}", text::ascii_or_hex(value));
        }
        output::info(line);
        for remark in &step.remarks {
            output::info(format_args!("{:<24} {}", "", text::printable(remark)));
        }
    }
}

fn preview(bytes: &[u8]) -> String {
    if let Ok(text) = str::from_utf8(bytes)
        && !text.contains('\0')
    {
        return text::clip(text, PREVIEW_WIDTH);
    }
    // One byte more than fits, so that the clipped text ends in an ellipsis.
    let length = bytes.len().min(PREVIEW_WIDTH / 2 + 1);
    text::clip(&hex::encode(&bytes[..length]), PREVIEW_WIDTH)
}
