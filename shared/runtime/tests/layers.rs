//! Holds the engine and the runtime to the order of folders in `docs/architecture.md`.

#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::{Path, PathBuf};

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

fn check(name: &str, layers: &[&str]) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name).join("src");
    for (place, layer) in layers.iter().enumerate() {
        let is_source = |path: &PathBuf| !path.ends_with("tests.rs");
        for path in sources(&root.join(layer)).into_iter().filter(is_source) {
            // An import from the crate's root would hide its layer, so it fails too.
            for import in fs::read_to_string(&path).unwrap().split("crate::").skip(1) {
                let from = import.split(|c: char| !c.is_ascii_lowercase()).next().unwrap();
                let line = import.lines().next().unwrap();
                assert!(
                    layers[..=place].contains(&from),
                    "{} imports crate::{line}",
                    path.display()
                );
            }
        }
    }
}

#[test]
fn imports_point_one_way() {
    check("engine", &["state", "log", "decide", "policy", "kinds", "control"]);
    let runtime = [
        "ports", "base", "config", "views", "stores", "runs", "feed", "limits", "launch", "worker",
        "sweeper",
    ];
    check("runtime", &runtime);
}
