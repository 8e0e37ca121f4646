//! File helpers: private files, writes that are whole or not at all, safe names, and text in any Unicode encoding.

mod atomic;
#[cfg(unix)]
mod permissions_unix;
#[cfg(windows)]
mod permissions_windows;
mod private;
mod slug;
mod text;

pub(crate) use atomic::{Access, PendingFile, sync_folder, write_output, write_output_with_access, write_private};
#[cfg(unix)]
pub(crate) use permissions_unix::{is_shared, restrict};
#[cfg(windows)]
pub(crate) use permissions_windows::{is_shared, restrict};
pub(crate) use private::{create_private_folder, private_file_options};
pub(crate) use slug::slug;
pub(crate) use text::{read_text, text_reader};
