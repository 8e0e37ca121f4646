//! Writes the text that a game's own export format produces to the export's file or folder.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
};

use super::{
    folder_writer::FolderWriter,
    format_writer_trait::{ExportRecord, FormatWriter, WriteOutcome},
    game_format_traits::{FileChunk, FileFormat, GameFormatWriter},
    staging_folder::StagedOutput,
};

pub(super) struct GameFormatOutput {
    writer: Box<dyn GameFormatWriter>,
    destination: Destination,
}

enum Destination {
    File(BufWriter<File>),
    Folder(FolderWriter),
}

impl GameFormatOutput {
    pub(super) fn new(format: FileFormat, output: &StagedOutput, is_scrubbed: bool) -> io::Result<Self> {
        let destination = if format.owns.is_some() {
            Destination::Folder(output.folder())
        } else {
            Destination::File(output.file()?)
        };
        Ok(Self { writer: (format.new_writer)(is_scrubbed), destination })
    }

    fn append(&mut self, chunks: &[FileChunk]) -> io::Result<()> {
        for chunk in chunks {
            match &mut self.destination {
                Destination::File(file) => file.write_all(chunk.text.as_bytes())?,
                Destination::Folder(folder) => folder.append(&chunk.file, &chunk.text)?,
            }
        }
        Ok(())
    }
}

impl FormatWriter for GameFormatOutput {
    fn write(&mut self, exported: ExportRecord) -> io::Result<WriteOutcome> {
        let mut chunks = Vec::new();
        let has_place = self.writer.write(&exported.record, &mut chunks);
        self.append(&chunks)?;
        Ok(if has_place { WriteOutcome::Written } else { WriteOutcome::NoPlace })
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        let mut chunks = Vec::new();
        self.writer.finish(&mut chunks);
        self.append(&chunks)?;
        match &mut self.destination {
            Destination::File(file) => file.flush(),
            Destination::Folder(folder) => folder.flush(),
        }
    }
}
