//! The parts of the node import in one direction.

use std::fs;
use std::path::{Path, PathBuf};

/// A part may import only those before it.
const PARTS: [&str; 15] = [
    "ticks", "egress", "accounts", "log", "matcher", "overlay", "edge", "backlog", "outlet",
    "queue", "groups", "home", "claims", "core", "port",
];

fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

#[test]
fn each_part_imports_only_those_beneath_it() {
    let node = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/node");
    let rank = |name: &str| PARTS.iter().position(|part| *part == name);
    let mut imports = 0;
    for file in files(&node).into_iter().filter(|file| *file != node.join("mod.rs")) {
        let inside = file.strip_prefix(&node).unwrap().with_extension("");
        let part = inside.iter().next().unwrap().to_str().unwrap();
        let own = rank(part).unwrap_or_else(|| panic!("`{part}` has no place in the order"));
        let depth = inside.iter().filter(|name| *name != "mod").count();
        let text = fs::read_to_string(&file).unwrap();
        for prefix in ["crate::node::", &format!("use {}", "super::".repeat(depth))] {
            for rest in text.split(prefix).skip(1) {
                let name = rest.split(|c: char| !c.is_alphabetic()).next().unwrap();
                assert!(rank(name) <= Some(own), "{} imports `{name}`", file.display());
                imports += usize::from(rank(name).is_some());
            }
        }
    }
    assert!(imports > 100, "only {imports} imports were seen");
}
