//! Files that only their owner can read, and text as people save it.

use std::{
    fs::{self, DirBuilder, OpenOptions},
    io::{self, Read, Write},
    path::Path,
};

/// Makes the folder if need be. One that already holds something of the user's keeps its permissions.
pub(crate) fn private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).create(path)?;
    if fs::read_dir(path)?.flatten().all(|entry| entry.file_name() == ".gitkeep") {
        restrict(path)?;
    }
    Ok(())
}

#[cfg(unix)]
fn restrict(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))
}

#[cfg(not(unix))]
fn restrict(_folder: &Path) -> io::Result<()> {
    Ok(())
}

/// For reading and writing, and made if it is not there.
pub(crate) fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// Whole or not at all, even across a power cut.
pub(crate) fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = path.with_extension(format!("{:x}.draft", rand::random::<u32>()));
    let written =
        private_file().open(&draft).and_then(|mut file| file.write_all(content).and_then(|()| file.sync_all()));
    written.and_then(|()| fs::rename(&draft, path)).inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// As UTF-8, whatever byte order mark it starts with. Without one, its bytes are left as they are.
pub(crate) fn text_reader(file: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(file)
}

pub(crate) fn read_text(path: &Path) -> anyhow::Result<String> {
    let text = fs::File::open(path).and_then(|file| io::read_to_string(text_reader(file)));
    anyhow::Context::with_context(text, || format!("cannot read {}", path.display()))
}
