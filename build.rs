//! Gives the MinGW build for Windows an application manifest.
//!
//! MinGW's linker keeps winsafe's unused imports, and one of them exists only in version 6 of comctl32.dll. Windows
//! loads that version only for a program whose manifest asks for it, and otherwise refuses to start the program.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var("TARGET").is_ok_and(|target| target.ends_with("windows-gnu")) {
        embed_manifest::embed_manifest(embed_manifest::new_manifest("shadowtap")).expect("the manifest can be written");
    }
}
