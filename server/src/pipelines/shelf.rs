//! Deployed pipelines in a data folder. Each deployment has a folder of its own under `pipelines`,
//! with its plan and its checkpoint. The plan is written last and removed first, so a folder without
//! one is what a crash left of deploying or stopping.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use bfsiena_disk::{Disk, Folder, paths};

const PLAN: &str = "plan.toml";
/// The name of the user who deployed it. An anonymous one leaves no such file.
const OWNER: &str = "owner";
/// How often in a row the broker has died under its strain, if it has.
const DEATHS: &str = "deaths";

/// One deployment's folder. Its methods block.
#[derive(Clone)]
pub struct Shelf(PathBuf);

impl Shelf {
    /// One that has never been used, so that a pipeline that is slow to stop cannot write to its
    /// successor's.
    pub fn create(root: &Path) -> Result<Self, String> {
        let now_ns = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
        paths::create_folder(root).map_err(at(root))?;
        make_private(root);
        let mut number = now_ns;
        loop {
            let path = root.join(format!("{number:x}"));
            match fs::create_dir(&path).and_then(|()| paths::sync_entry(&path)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
                outcome => return outcome.map_err(at(&path)).map(|()| Self(path)),
            }
        }
    }

    /// Those that are deployed. It clears the others away.
    pub fn all(root: &Path) -> Result<Vec<Self>, String> {
        let entries = match fs::read_dir(root) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(at(root))?,
        };
        make_private(root);
        let mut shelves = Vec::new();
        for entry in entries {
            let path = entry.map_err(at(root))?.path();
            match path.join(PLAN).try_exists() {
                _ if !path.is_dir() => {}
                Ok(false) => {
                    tracing::warn!("removing {}, which has no plan", path.display());
                    Self(path).remove().unwrap_or_else(|error| tracing::warn!("{error}"));
                }
                _ => shelves.push(Self(path)),
            }
        }
        shelves.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(shelves)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Unique among the shelves.
    pub fn name(&self) -> String {
        self.0.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn plan(&self) -> Result<String, String> {
        let path = self.0.join(PLAN);
        fs::read_to_string(&path).map_err(at(&path))
    }

    pub fn owner(&self) -> Result<String, String> {
        let path = self.0.join(OWNER);
        match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
            owner => owner.map_err(at(&path)),
        }
    }

    /// This comes before the plan.
    pub fn keep_owner(&self, owner: &str) -> Result<(), String> {
        if owner.is_empty() { Ok(()) } else { self.keep(OWNER, owner) }
    }

    pub fn keep_plan(&self, text: &str) -> Result<(), String> {
        self.keep(PLAN, text)
    }

    pub fn deaths(&self) -> u32 {
        let text = fs::read_to_string(self.0.join(DEATHS)).unwrap_or_default();
        text.trim().parse().unwrap_or(0)
    }

    /// It needs to outlive only the process, so it is not synced.
    pub fn keep_deaths(&self, deaths: u32) -> Result<(), String> {
        let path = self.0.join(DEATHS);
        match if deaths == 0 {
            fs::remove_file(&path)
        } else {
            fs::write(&path, deaths.to_string())
        } {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(at(&path)(error)),
            _ => Ok(()),
        }
    }

    pub fn remove(&self) -> Result<(), String> {
        let path = self.0.join(PLAN);
        match fs::remove_file(&path).and_then(|()| paths::sync_entry(&path)) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(at(&path)(error)),
            _ => {}
        }
        // It is no longer deployed, and the next start clears away whatever stays.
        let _ = fs::remove_dir_all(&self.0);
        Ok(())
    }

    fn keep(&self, name: &str, text: &str) -> Result<(), String> {
        // The lock is the running pipeline's, for its checkpoint.
        let kept = Folder::unlocked(&self.0).and_then(|disk| disk.replace(name, text.as_bytes()));
        kept.map_err(at(&self.0.join(name)))
    }
}

/// Some file systems have no modes, and pipelines are still of use on them.
fn make_private(root: &Path) {
    if let Err(error) = fs::set_permissions(root, fs::Permissions::from_mode(0o700)) {
        tracing::warn!(%error, "other users may be able to read {}", root.display());
    }
}

fn at(path: &Path) -> impl Fn(io::Error) -> String {
    move |error| format!("{}: {error}", path.display())
}
