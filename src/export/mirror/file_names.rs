//! Turns URLs into relative paths that stay within a folder, and that are legal and distinct on Windows too.

use std::fmt::Write;

use foldhash::{HashMap, HashSet};
use percent_encoding::percent_decode_str;

use crate::model::{Authority, HttpHead, Record, text::is_terminal_control};

/// The file that a static server sends for a folder's URL.
const INDEX_FILE: &str = "index.html";

/// The longest name of a file or a folder. File systems allow 255, which leaves room for a suffix.
const MAX_NAME_BYTES: usize = 240;

/// The longest relative path. macOS allows 1024 for a whole one.
const MAX_PATH_BYTES: usize = 700;

/// The longest ending of a name that counts as its extension, with the dot.
const MAX_EXTENSION_BYTES: usize = 12;

/// A URL's host, and then the segments of its path as a server reads them: decoded, and with `.` and `..` resolved.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct UrlPath(Vec<Vec<u8>>);

impl UrlPath {
    pub(super) fn of(record: &Record, http: &HttpHead) -> Self {
        let host = Authority::from_url(&http.url).map_or_else(|| record.host.clone(), |authority| authority.host);
        Self::new(&host, http.path())
    }

    fn new(host: &str, path: &str) -> Self {
        let path: Vec<u8> = percent_decode_str(path).collect();
        let mut segments = vec![host.to_lowercase().into_bytes()];
        let mut is_folder = true;
        for segment in path.split(|&byte| byte == b'/') {
            is_folder = matches!(segment, b"" | b"." | b"..");
            if !is_folder {
                segments.push(segment.into());
            } else if segment == b".." && segments.len() > 1 {
                segments.pop();
            }
        }
        if is_folder {
            segments.push(INDEX_FILE.into());
        }
        Self(segments)
    }

    /// The path of another file beside this one, with a query in its name: `list@page=2.json`.
    pub(super) fn with_query(mut self, query: &str) -> Self {
        if let Some(name) = self.0.last_mut() {
            let stem_length = stem_length(name);
            name.splice(stem_length..stem_length, format!("@{query}").into_bytes());
        }
        self
    }

    /// Whether `file` is where a static server looks for this URL.
    pub(super) fn is_served_by(&self, file: &str) -> bool {
        self.0.iter().map(Vec::as_slice).eq(file.split('/').map(str::as_bytes))
    }

    /// The relative path with legal names, which another URL may have too.
    fn legal_path(&self) -> String {
        let names: Vec<String> = self.0.iter().map(|segment| legal_name(segment)).collect();
        let path = names.join("/");
        if path.len() <= MAX_PATH_BYTES {
            return path;
        }
        format!("{}/{:08x}/{}", names[0], crc32fast::hash(path.as_bytes()), names[names.len() - 1])
    }
}

/// Gives each of `urls` a relative path, with `/` between its names. No two differ only in letter case, and none is
/// also a folder. Where several want the same path, the first gets it.
pub(super) fn assign_paths<'a>(urls: impl Iterator<Item = &'a UrlPath>) -> Vec<String> {
    let wanted: Vec<String> = urls.map(UrlPath::legal_path).collect();
    let mut folders = HashSet::default();
    for path in &wanted {
        folders.extend(path.match_indices('/').map(|(slash, _)| fold_case(&path[..slash])));
    }

    // A file that can have its own path must not lose it to one that had to move.
    let mut taken = folders.clone();
    let is_free: Vec<bool> = wanted.iter().map(|path| taken.insert(fold_case(path))).collect();
    let mut last_numbers: HashMap<String, u64> = HashMap::default();
    let mut paths = Vec::new();
    for (mut path, is_free) in wanted.into_iter().zip(is_free) {
        if !is_free {
            if folders.contains(&fold_case(&path)) {
                path = format!("{path}/{INDEX_FILE}");
            }
            let number = last_numbers.entry(fold_case(&path)).or_insert(1);
            let unnumbered = path.clone();
            while !taken.insert(fold_case(&path)) {
                *number += 1;
                path = with_suffix(&unnumbered, &format!("({number})"));
            }
        }
        paths.push(path);
    }
    paths
}

/// A text that two paths share if a file system that ignores letter case may take them for one.
fn fold_case(path: &str) -> String {
    path.to_uppercase().to_lowercase()
}

/// The length of a path or a name without its extension.
fn stem_length(path: &[u8]) -> usize {
    match path.iter().rposition(|byte| b"./".contains(byte)) {
        Some(dot) if path[dot] == b'.' && path.len() - dot <= MAX_EXTENSION_BYTES => dot,
        _ => path.len(),
    }
}

fn with_suffix(path: &str, suffix: &str) -> String {
    let (stem, extension) = path.split_at(stem_length(path.as_bytes()));
    format!("{stem}{suffix}{extension}")
}

/// Percent-encodes what Windows does not allow in a name or what would disguise it, and changes a name that is reserved
/// or too long.
fn legal_name(segment: &[u8]) -> String {
    let mut name = String::new();
    for chunk in segment.utf8_chunks() {
        for character in chunk.valid().chars() {
            if is_terminal_control(character) || r#"<>:"/\|?*"#.contains(character) {
                push_escaped(&mut name, character.encode_utf8(&mut [0; 4]).as_bytes());
            } else {
                name.push(character);
            }
        }
        push_escaped(&mut name, chunk.invalid());
    }
    // Windows drops a dot or a space from the end of a name.
    if name.ends_with(['.', ' '])
        && let Some(last) = name.pop()
    {
        push_escaped(&mut name, &[last as u8]);
    }

    // Git takes its settings, which may name programs to run, from a folder called `.git`.
    if name.is_empty() || is_device_name(&name) || name.eq_ignore_ascii_case(".git") {
        name.insert(0, '_');
    }
    if name.len() > MAX_NAME_BYTES {
        let ending = format!("-{:08x}{}", crc32fast::hash(segment), &name[stem_length(name.as_bytes())..]);
        name.truncate(name.floor_char_boundary(MAX_NAME_BYTES - ending.len()));
        name += &ending;
    }
    name
}

fn push_escaped(name: &mut String, bytes: &[u8]) {
    for byte in bytes {
        let _ = write!(name, "%{byte:02X}");
    }
}

/// Whether Windows takes a name for a device, which it does with any extension.
fn is_device_name(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or_default().trim_end_matches(' ').to_ascii_uppercase();
    if let Some(number) = stem.strip_prefix("COM").or(stem.strip_prefix("LPT")) {
        return number.chars().count() == 1 && "0123456789¹²³".contains(number);
    }
    ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"].contains(&stem.as_str())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn each_awkward_url_has_its_place() {
        let cases = [
            ("/", "h/index.html"),
            ("/a/../../%2e%2e/up", "h/up"),
            ("//x/./%E9%80%B2%20a%2Fb", "h/x/進 a/b"),
            ("/..%5Cc:%FF%00", "h/..%5Cc%3A%FF%00"),
            ("/nul.txt/Com1%20.x/console.", "h/_nul.txt/_Com1 .x/console%2E"),
            ("/%E2%80%AEgnp.exe", "h/%E2%80%AEgnp.exe"),
            ("/.Git/config", "h/_.Git/config"),
            ("/Card.png", "h/Card.png"),
            ("/card.png", "h/card(3).png"),
            ("/card(2).png", "h/card(2).png"),
            ("/both", "h/both/index(2).html"),
            ("/both/", "h/both/index.html"),
        ];
        let urls = cases.map(|(path, _)| UrlPath::new("H", path));
        assert_eq!(assign_paths(urls.iter()), cases.map(|(_, file)| file));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, ..seeded() })]

        #[test]
        fn paths_are_legal_and_distinct(
            host in r"(\.\.|con|::1|h)?",
            paths in proptest::collection::vec(r"(/|\.|%2e|%2f|\\|a|A|con| |:|%ff|%00|index\.html|進{90}){0,12}", 1..8),
        ) {
            let urls: Vec<UrlPath> = paths.iter().map(|path| UrlPath::new(&host, path)).collect();
            let files: Vec<String> = assign_paths(urls.iter()).iter().map(|file| fold_case(file) + "/").collect();
            for (position, file) in files.iter().enumerate() {
                for name in file.split_terminator('/') {
                    prop_assert!((1..=255).contains(&name.len()) && !name.ends_with(['.', ' ']), "{file}");
                    prop_assert!(!name.contains(['\\', ':', '\0']) && !is_device_name(name), "{file}");
                }
                prop_assert!(files[..position].iter().all(|other| !other.starts_with(file) && !file.starts_with(other)));
            }
        }
    }
}
