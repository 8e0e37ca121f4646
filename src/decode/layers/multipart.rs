//! Splits a multipart body into its parts, and says where in the body each one is.

use std::ops::Range;

use memchr::memmem;

use crate::model::MediaType;

/// One part of a multipart body. The ranges are positions in that body.
#[derive(Clone, Debug, PartialEq)]
pub struct Part<'a> {
    /// The part's header lines, with the blank line after them.
    pub head: Range<usize>,
    pub content: Range<usize>,
    /// Each header's name and value, in order.
    pub headers: Vec<(&'a [u8], &'a [u8])>,
}

impl Part<'_> {
    /// Returns the value of a header of this part, with any bytes that are not UTF-8 replaced.
    pub fn header(&self, wanted: &str) -> Option<String> {
        let (_, value) = self.headers.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted.as_bytes()))?;
        Some(String::from_utf8_lossy(value).into_owned())
    }

    /// The name of the form field that this part holds.
    pub fn name(&self) -> Option<String> {
        self.disposition("name")
    }

    /// The name of the uploaded file that this part holds.
    pub fn filename(&self) -> Option<String> {
        self.disposition("filename")
    }

    fn disposition(&self, parameter: &str) -> Option<String> {
        let disposition = self.header("content-disposition")?;
        Some(MediaType::new(&disposition).parameter(parameter)?.into_owned())
    }
}

/// Returns the parts of `body`, or `None` unless `content_type` is multipart and the body is whole and well formed.
/// Text before the first part and after the last belongs to none.
pub fn parse<'a>(body: &'a [u8], content_type: &str) -> Option<Vec<Part<'a>>> {
    let media = MediaType::new(content_type);
    let (kind, _) = media.essence().split_once('/')?;
    if !kind.eq_ignore_ascii_case("multipart") {
        return None;
    }
    split(body, &media.parameter("boundary")?)
}

/// Returns the parts of `body` between the lines of that boundary, as [`parse`] does.
pub(super) fn split<'a>(body: &'a [u8], boundary: &str) -> Option<Vec<Part<'a>>> {
    let delimiter = format!("--{boundary}");

    let mut parts = Vec::new();
    let mut part_start = None;
    for position in memmem::find_iter(body, &delimiter) {
        if position > 0 && body[position - 1] != b'\n' {
            continue;
        }
        let after = &body[position + delimiter.len()..];
        let is_last = after.starts_with(b"--");
        let padding = after.iter().take_while(|byte| b" \t\r".contains(byte)).count();
        if !is_last && after.get(padding) != Some(&b'\n') {
            continue;
        }
        if let Some(start) = part_start {
            parts.push(parse_part(body, start..position)?);
        }
        if is_last {
            return Some(parts);
        }
        part_start = Some(position + delimiter.len() + padding + 1);
    }
    None
}

/// Parses the part at `span`, which ends with the line break that belongs to the next delimiter.
fn parse_part(body: &[u8], span: Range<usize>) -> Option<Part<'_>> {
    let mut headers = Vec::new();
    let mut content_start = span.start;
    let mut line_break_len = 0;
    for line in body[span.clone()].split_inclusive(|&byte| byte == b'\n') {
        content_start += line.len();
        if line == b"\r\n" || line == b"\n" {
            line_break_len = line.len();
            break;
        }
        let colon = memchr::memchr(b':', line)?;
        headers.push((line[..colon].trim_ascii(), line[colon + 1..].trim_ascii()));
    }
    if line_break_len == 0 {
        return None;
    }
    // Where lines end in a bare line feed, a carriage return before the last one is content.
    let is_crlf = line_break_len == 2 && body[..span.end].ends_with(b"\r\n");
    let content_end = (span.end - if is_crlf { 2 } else { 1 }).max(content_start);
    Some(Part { head: span.start..content_start, content: content_start..content_end, headers })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing;

    const FORM: &str = "Multipart/Form-Data; boundary=\"B\"";

    #[test]
    fn parts_have_their_names_and_exact_contents() {
        let body = b"\r\n--B\r\nContent-Disposition: form-data; name=a\r\n\r\n--Bx\r\n\r\n--B \r\n\
            content-disposition: form-data; filename=\"f\"; name=\"b\"\r\n\r\n\r\n--B--\r\n";
        let found = parse(body, FORM).unwrap();
        let shown: Vec<_> = found.iter().map(|part| (part.name().unwrap(), &body[part.content.clone()])).collect();
        assert_eq!(shown, [("a".to_owned(), &b"--Bx\r\n"[..]), ("b".to_owned(), b"")]);
        assert_eq!(found[1].filename().unwrap(), "f");
    }

    #[test]
    fn a_body_that_is_cut_or_not_multipart_has_none() {
        assert_eq!(parse(b"--B\r\n\r\nx\r\n--B\r\n\r\ny", FORM), None);
        assert_eq!(parse(b"--B\r\n\r\nx\r\n--B--", "text/plain; boundary=B"), None);
    }

    proptest! {
        #![proptest_config(testing::seeded())]

        #[test]
        fn any_contents_come_back(contents in prop::collection::vec("[-\r\n:aC]{0,12}", 0..4)) {
            let mut body = String::new();
            for content in &contents {
                body += &format!("--B\r\nA: b\r\n\r\n{content}\r\n");
            }
            body += "--B--";
            let found = parse(body.as_bytes(), FORM).unwrap();
            prop_assert_eq!(found.into_iter().map(|part| &body[part.content]).collect::<Vec<_>>(), contents);
        }

        #[test]
        fn any_body_gives_ranges_within_it(body in "(--B|--|\r|\n|:|a){0,24}") {
            for part in parse(body.as_bytes(), FORM).unwrap_or_default() {
                prop_assert!(body.get(part.head).is_some() && body.get(part.content).is_some());
            }
        }
    }
}
