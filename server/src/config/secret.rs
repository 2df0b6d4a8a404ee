//! A secret of the configuration: its text, or the file or environment variable that has it.

use std::path::{Path, PathBuf};

use bfsiena_broker::Secret;
use bfsiena_connectors::Secret as Source;
use serde::Deserialize;

/// It is untagged so that no complaint about its form quotes the value.
#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = r#"expected text in quotes, `{ file = "PATH" }` or `{ env = "NAME" }`"#)]
pub enum SecretKey {
    Text(String),
    File { file: PathBuf },
    Variable { env: String },
}

impl SecretKey {
    /// A relative path starts from `folder`.
    pub fn read(self, folder: &Path) -> Result<Secret, String> {
        let source = match self {
            Self::Text(text) => Source::from(text),
            Self::File { file } => Source::file(folder.join(file)),
            Self::Variable { env } => Source::env(&env),
        };
        source.reveal().map(Secret::from)
    }
}
