//! Which files a path stands for, and what each is for.

use std::io;
use std::path::{Path, PathBuf};

pub const INPUT: &str = "input.json";
pub const SCRIPT: &str = "offline.json";

/// A file stands for itself, and a folder for its JSON and YAML files in order of name.
pub fn expand(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.metadata()?.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    for entry in path.read_dir()? {
        let entry = entry?;
        // Editors and macOS leave hidden files that end in .json and hold none.
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        let file = entry.path();
        if (ends_in(&file, "json") || is_flow(&file)) && !is_hidden && !file.is_dir() {
            files.push(file);
        }
    }
    files.sort();
    Ok(files)
}

pub fn is_flow(file: &Path) -> bool {
    ends_in(file, "yaml") || ends_in(file, "yml")
}

pub fn is_test(file: &Path) -> bool {
    is_flow(file) && file.file_stem().is_some_and(|stem| ends_in(stem.as_ref(), "test"))
}

fn ends_in(file: &Path, ending: &str) -> bool {
    file.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending))
}

pub fn is_named(file: &Path, name: &str) -> bool {
    file.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name))
}

/// The file of this name, in any case, in the folder that holds `file`.
pub fn beside(file: &Path, name: &str) -> Option<PathBuf> {
    let siblings = expand(&file.with_file_name(".")).ok()?;
    let found = siblings.iter().find(|sibling| is_named(sibling, name))?;
    Some(file.with_file_name(found.file_name()?))
}
