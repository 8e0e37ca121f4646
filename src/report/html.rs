//! Writes the page around a report's data, and the data as blocks of JSON that no captured text can break out of.

use std::io::{self, Write};

use aws_lc_rs::digest;
use serde_json::Value;

const BODY: &str = include_str!("page/body.html");
const STYLE: &str = include_str!("page/style.css");

/// The page's scripts, which share one scope. `main.js` runs the others, so it comes last.
const SCRIPT: &str = concat!(
    "\"use strict\";\n",
    include_str!("page/data.js"),
    include_str!("page/dom.js"),
    include_str!("page/json_tree.js"),
    include_str!("page/findings.js"),
    include_str!("page/board.js"),
    include_str!("page/battle.js"),
    include_str!("page/call_detail.js"),
    include_str!("page/calls.js"),
    include_str!("page/coverage.js"),
    include_str!("page/main.js"),
);

/// What a block of data holds. `page/data.js` has the shape of each.
#[derive(Clone, Copy)]
pub(super) enum BlockKind {
    Summary,
    /// The list rows of some records.
    Rows,
    /// The heads and bodies of the records of the [`Self::Rows`] before it.
    Details,
    Battle,
}

/// Writes one page: [`Self::start`], any number of blocks, and [`Self::finish`].
pub(super) struct PageWriter<W>(W);

impl<W: Write> PageWriter<W> {
    pub(super) fn start(mut out: W) -> io::Result<Self> {
        // The policy lets only the page's own script and style run, and lets nothing be fetched.
        let [script, style] = [SCRIPT, STYLE].map(policy_hash);
        let policy = format!("default-src 'none'; script-src '{script}'; style-src '{style}'; base-uri 'none'");
        write!(
            out,
            "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"{policy}\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <title>shadowtap report</title>\n<style>{STYLE}</style>\n</head>\n<body>\n{BODY}"
        )?;
        Ok(Self(out))
    }

    pub(super) fn write_block(&mut self, kind: BlockKind, data: &Value) -> io::Result<()> {
        let kind = match kind {
            BlockKind::Summary => "summary",
            BlockKind::Rows => "rows",
            BlockKind::Details => "details",
            BlockKind::Battle => "battle",
        };
        // Only a `<` can end a script element, and JSON has that only within strings.
        let json = data.to_string().replace('<', "\\u003c");
        writeln!(self.0, "<script type=\"application/json\" data-block=\"{kind}\">{json}</script>")
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        writeln!(self.0, "<script>{SCRIPT}</script>\n</body>\n</html>")?;
        self.0.flush()
    }
}

/// Returns the source by which a Content Security Policy allows the inline script or style `text`.
fn policy_hash(text: &str) -> String {
    format!("sha256-{}", base64_simd::STANDARD.encode_to_string(digest::digest(&digest::SHA256, text.as_bytes())))
}
