//! Compares the bytes of every kind of message with those of the release, in `api/wire.txt`.

mod control;
mod data;
mod listing;
mod released;

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

use listing::Listing;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");
const NEVER_SENT: [&str; 1] = ["WireError"];

fn listing() -> Listing {
    let mut listing = Listing::default();
    data::list(&mut listing);
    control::list(&mut listing);
    listing
}

#[test]
fn every_message_has_the_bytes_of_the_release() {
    let (path, text) = (Path::new(CRATE).join("../api/wire.txt"), listing().text);
    if env::var_os("BFSIENA_UPDATE").is_some() {
        fs::write(&path, &text).unwrap();
    }
    let stored = fs::read_to_string(path).unwrap();
    let [was, is] = [&stored, &text].map(|text| BTreeSet::from_iter(text.split("\n\n")));
    let changes = was.difference(&is).map(|entry| format!("was:\n{entry}\n"));
    let changes = changes.chain(is.difference(&was).map(|entry| format!("is:\n{entry}\n")));
    assert!(
        was == is,
        "{}Other bytes need another protocol version. To update api/wire.txt, run this test with \
         BFSIENA_UPDATE=1.",
        String::from_iter(changes)
    );
}

#[test]
fn every_variant_of_every_enum_has_a_sample() {
    let mut declared = BTreeSet::new();
    for file in fs::read_dir(Path::new(CRATE).join("src")).unwrap() {
        let path = file.unwrap().path();
        if path.is_file() {
            declared.extend(variants(&fs::read_to_string(path).unwrap()));
        }
    }
    let differing = Vec::from_iter(declared.symmetric_difference(&listing().names).cloned());
    assert!(differing.is_empty(), "give each of {differing:?} a sample in wire/tests/wire_bytes");
}

/// `Enum::Variant` for the public enums in a file, which rustfmt has laid out.
fn variants(source: &str) -> Vec<String> {
    let mut found = Vec::new();
    for declaration in source.split("\npub enum ").skip(1) {
        let (name, (body, _)) =
            (listing::word(declaration), declaration.split_once("\n}").unwrap());
        let lines = body.lines().filter_map(|line| line.strip_prefix("    "));
        let variants = lines.filter(|line| line.starts_with(char::is_uppercase));
        if !NEVER_SENT.contains(&name) {
            found.extend(variants.map(|line| format!("{name}::{}", listing::word(line))));
        }
    }
    found
}
