//! File helpers: private files, writes that are whole or not at all, safe names, and text in any Unicode encoding.

mod atomic;
mod owner_only_files;
#[cfg(unix)]
mod permissions_unix;
#[cfg(windows)]
mod permissions_windows;
mod read_text_file;
mod slug;

pub(crate) use atomic::{Access, PendingFile, sync_folder, write_output, write_output_with_access, write_private};
pub(crate) use owner_only_files::{create_private_folder, private_file_options};
#[cfg(unix)]
pub(crate) use permissions_unix::{is_shared, restrict};
#[cfg(windows)]
pub(crate) use permissions_windows::{is_shared, restrict};
pub(crate) use read_text_file::{read_text, text_reader};
pub(crate) use slug::slug;
