//! Writes compact JSON indented by two spaces, with a line for each member.

use std::{
    convert::Infallible,
    io::{self, Write},
};

use super::{owned::Json, scanner::JsonScanner, value_ref::JsonRef};

const INDENT: &str = "  ";

impl Json {
    /// The text indented by two spaces, with a line for each member.
    pub fn pretty(&self) -> String {
        let mut pretty = String::with_capacity(self.as_str().len() * 2);
        let Ok(_depth) = indent::<Infallible>(self.as_str(), 0, |piece| {
            pretty.push_str(piece);
            Ok(())
        });
        pretty
    }

    /// Writes the text as [`Self::pretty`] does, but indented to stand `depth` levels deep in another document.
    pub fn write_pretty(&self, depth: usize, out: &mut impl Write) -> io::Result<()> {
        indent(self.as_str(), depth, |piece| out.write_all(piece.as_bytes()))?;
        Ok(())
    }

    /// Writes the text as [`Self::write_pretty`] does, but lets `write_new` write a value in place of `old`, which must
    /// have been read from this text. This way a value that is too large to hold can be streamed.
    pub fn write_pretty_replacing<W: Write>(
        &self,
        depth: usize,
        out: &mut W,
        old: JsonRef,
        write_new: impl FnOnce(&mut W) -> io::Result<()>,
    ) -> io::Result<()> {
        let span = self.node().span_of(old);
        let depth = indent(&self.as_str()[..span.start], depth, |piece| out.write_all(piece.as_bytes()))?;
        write_new(out)?;
        indent(&self.as_str()[span.end..], depth, |piece| out.write_all(piece.as_bytes()))?;
        Ok(())
    }
}

/// Passes the indented form of `text` to `write` in pieces, and returns the depth at its end.
///
/// `text` is compact JSON, or the part of it before or after one of its values.
fn indent<E>(text: &str, mut depth: usize, mut write: impl FnMut(&str) -> Result<(), E>) -> Result<usize, E> {
    let mut scanner = JsonScanner::new(text, 0);
    while let Some(byte) = scanner.peek_byte() {
        let start = scanner.position();
        match byte {
            b'[' | b'{' => {
                let has_member = scanner.enter_container();
                write(&text[start..scanner.position()])?;
                if has_member {
                    depth += 1;
                    start_line(depth, &mut write)?;
                }
            }
            b']' | b'}' => {
                scanner.skip_punctuation();
                depth -= 1;
                start_line(depth, &mut write)?;
                write(&text[start..scanner.position()])?;
            }
            b',' => {
                scanner.skip_punctuation();
                write(",")?;
                start_line(depth, &mut write)?;
            }
            b':' => {
                scanner.skip_punctuation();
                write(": ")?;
            }
            _ => write(scanner.read_value().text())?,
        }
    }
    Ok(depth)
}

#[inline]
fn start_line<E>(depth: usize, write: &mut impl FnMut(&str) -> Result<(), E>) -> Result<(), E> {
    write("\n")?;
    for _ in 0..depth {
        write(INDENT)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_streamed_value_stands_where_the_old_one_did() {
        let json = Json::parse(r#"{"a":"","b":[""],"c":""}"#).unwrap();
        let old = json.node().get("b").unwrap().items().next().unwrap();
        let mut out = Vec::new();
        json.write_pretty_replacing(0, &mut out, old, |out| out.write_all(b"7")).unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), Json::parse(r#"{"a":"","b":[7],"c":""}"#).unwrap().pretty());
    }
}
