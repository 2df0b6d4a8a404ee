//! What is compared with what, and the targets.

use std::fmt;

use bfsiena_load::workload::Kind;
use serde::{Deserialize, Serialize};

/// The most memory that the index should take for a filter.
pub const TARGET_BYTES_PER_FILTER: f64 = 500.0;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub rival: Rival,
    pub workload: Kind,
    pub filters: usize,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rival {
    Scan,
    ATree,
    Quamina,
}

impl Row {
    pub fn all() -> Vec<Self> {
        let mut rows = Vec::new();
        for rival in [Rival::Scan, Rival::ATree, Rival::Quamina] {
            for workload in Kind::ALL {
                if rival == Rival::Scan && is_awkward(workload) {
                    rows.push(Self { rival, workload, filters: 10_000 });
                }
                rows.push(Self { rival, workload, filters: 100_000 });
            }
        }
        rows
    }

    /// Whether it runs without being named. A peer may take a minute to load one workload.
    pub fn is_default(self) -> bool {
        self.rival == Rival::Scan || self.workload == Kind::Ticker
    }

    /// How many times as fast as its rival the index should be, if a target has been set.
    pub fn target(self) -> Option<f64> {
        match (self.rival, self.workload, self.filters) {
            (Rival::Scan, Kind::Equality, 100_000..) => Some(80.0),
            (Rival::Scan, Kind::Equality, _) => None,
            (Rival::Scan, _, ..100_000) => Some(20.0),
            (Rival::Scan | Rival::ATree, ..) => Some(100.0),
            (Rival::Quamina, ..) => Some(10.0),
        }
    }
}

/// Whether a workload is there to show that the index needs neither uniform data nor narrow ranges.
fn is_awkward(workload: Kind) -> bool {
    matches!(workload, Kind::Zipf | Kind::OneSided | Kind::Prefix)
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.rival, self.workload, self.filters)
    }
}

impl fmt::Display for Rival {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Scan => "scan",
            Self::ATree => "a-tree",
            Self::Quamina => "quamina",
        })
    }
}
