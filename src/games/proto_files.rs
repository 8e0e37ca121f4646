//! Reads the files of `--proto`, and keeps a store's copies of them, so that later commands know the same field names.

use std::{
    cmp::Reverse,
    fs,
    io::{self, Read},
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use blake2::{Blake2s256, Digest};
use prost_reflect::DescriptorPool;
use protox::{
    Compiler,
    file::{File, FileResolver, GoogleFileResolver},
};

use crate::{decode::layers::protobuf::Schema, files};

/// The extension of a stored descriptor set.
const STORED_EXTENSION: &str = "binpb";

/// How many bytes of its hash name a stored descriptor set.
const NAME_HASH_BYTES: usize = 8;

/// The schemas that one run was given, and the store that may have more.
pub struct ProtoFiles {
    /// Each given file with its imports, as an encoded descriptor set.
    given: Vec<Vec<u8>>,
    store: Option<PathBuf>,
}

impl ProtoFiles {
    /// Reads `.proto` files and descriptor sets.
    pub fn read(paths: &[PathBuf], store: Option<&Path>) -> Result<Self> {
        let given = paths.iter().map(|path| read_descriptor_set(path)).collect::<Result<_>>()?;
        Ok(Self { given, store: store.map(Path::to_owned) })
    }

    /// Returns the schema of the given files, and after them of the store's copies, newest first.
    pub fn schema(&self) -> Schema {
        let mut sets = self.given.clone();
        for path in self.stored_paths() {
            if let Ok(set) = fs::read(path)
                && !sets.contains(&set)
            {
                sets.push(set);
            }
        }
        Schema::new(sets)
    }

    /// Copies the given files into the store. A command calls it if it stores what they decode.
    pub fn save(&self) -> io::Result<()> {
        let Some(store) = &self.store else { return Ok(()) };
        // A copy that exists is written again, to make it the newest. The first file outranks the others, so it is last.
        for set in self.given.iter().rev() {
            files::create_private_folder(store)?;
            files::create_private_folder(&stored_folder(store))?;
            let name = hex::encode(&Blake2s256::digest(set)[..NAME_HASH_BYTES]);
            files::write_private(&stored_folder(store).join(name).with_extension(STORED_EXTENSION), set)?;
        }
        Ok(())
    }

    /// Returns the paths of the store's copies, newest first. A folder that cannot be read has none.
    fn stored_paths(&self) -> Vec<PathBuf> {
        let Some(Ok(entries)) = self.store.as_deref().map(stored_folder).map(fs::read_dir) else { return Vec::new() };
        let mut paths: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == STORED_EXTENSION));
        paths.sort_by_cached_key(|path| Reverse(fs::metadata(path).and_then(|file| file.modified()).ok()));
        paths
    }
}

fn stored_folder(store: &Path) -> PathBuf {
    store.join("protos")
}

/// Reads one file as an encoded descriptor set that includes its imports.
fn read_descriptor_set(path: &Path) -> Result<Vec<u8>> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let is_named_proto = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("proto"));
    // A descriptor set starts with the tag of its field 1, and has tags that are control characters after it.
    let is_binary =
        bytes.starts_with(b"\n") && bytes.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace());
    let pool = if is_binary && !is_named_proto { load_descriptor_set(&bytes) } else { compile(path) };
    let pool = pool.with_context(|| format!("--proto {}", path.display()))?;
    Ok(pool.encode_to_vec())
}

fn load_descriptor_set(bytes: &[u8]) -> Result<DescriptorPool> {
    // The global pool has Google's well-known types, which `protoc` leaves out unless it is asked.
    let mut pool = DescriptorPool::global();
    if let Err(error) = pool.decode_file_descriptor_set(bytes) {
        bail!("{error}; a descriptor set is what `protoc --include_imports --descriptor_set_out=FILE` writes");
    }
    Ok(pool)
}

fn compile(path: &Path) -> Result<DescriptorPool> {
    let path = path::absolute(path)?;
    let mut folders: Vec<PathBuf> = path.ancestors().skip(1).map(Path::to_owned).collect();
    folders.push(PathBuf::from("."));

    let mut compiler = Compiler::with_file_resolver(ImportResolver { folders });
    // Only the `Debug` form of the error has its file and line.
    compiler.open_file(path.file_name().unwrap_or_default()).map_err(|error| anyhow!("{error:?}"))?;
    let pool = compiler.descriptor_pool();
    ensure!(pool.all_messages().len() > 0, "it describes no message");
    Ok(pool)
}

/// Finds an import among Google's well-known files, or else in the first of `folders` that has it.
struct ImportResolver {
    folders: Vec<PathBuf>,
}

impl FileResolver for ImportResolver {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        if let Ok(well_known) = GoogleFileResolver::new().open_file(name) {
            return Ok(well_known);
        }
        let path = self.folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file());
        let path = path.ok_or_else(|| protox::Error::file_not_found(name))?;
        let mut source = Vec::new();
        files::text_reader(fs::File::open(path)?).read_to_end(&mut source)?;
        // Comments are often in a local code page, which `protoc` accepts.
        File::from_source(name, &String::from_utf8_lossy(&source))
    }
}
