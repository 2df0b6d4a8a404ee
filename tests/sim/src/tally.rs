//! What runs went through, so that a test can tell that they were not idle, and what was excused.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Default)]
pub struct Tally {
    pub counts: BTreeMap<Count, usize>,
    pub exemptions: BTreeMap<Exemption, usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Count {
    Events,
    Gaps,
    /// Events that a disk could not take.
    Refused,
    GapsForDamage,
    InputsDuringJobs,
    WaitsForTurn,
    CostlyJobs,
    Acknowledged,
    Redelivered,
    DeadLetters,
    Overdue,
    InKeyOrder,
    /// Runs in which the journals had dropped events that a backlog still had.
    KeptBeyondJournals,
    RowsCompared,
    KeysLeft,
    Watermarks,
    OutagesTold,
    Replies,
    NoResponders,
    Rejected,
    Reloads,
    Samples,
}

/// A promise that is not yet kept in some narrow case. `docs/simulator.md` lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exemption {
    StaleAfterGap,
    StaleAfterNewRule,
    TableLost,
    BrokerUnknown,
    MoveMissed,
    CopyOutlivesKey,
    KeyGoesBack,
    DurableLost,
    FiltersLost,
    UnmarkedAfterFailedSave,
    StrayCopy,
    CopyAfterHandover,
}

impl Count {
    #[cfg(test)]
    pub const ALL: [Self; 22] = [
        Self::Events,
        Self::Gaps,
        Self::Refused,
        Self::GapsForDamage,
        Self::InputsDuringJobs,
        Self::WaitsForTurn,
        Self::CostlyJobs,
        Self::Acknowledged,
        Self::Redelivered,
        Self::DeadLetters,
        Self::Overdue,
        Self::InKeyOrder,
        Self::KeptBeyondJournals,
        Self::RowsCompared,
        Self::KeysLeft,
        Self::Watermarks,
        Self::OutagesTold,
        Self::Replies,
        Self::NoResponders,
        Self::Rejected,
        Self::Reloads,
        Self::Samples,
    ];
}

impl Tally {
    pub fn add(&mut self, count: Count, amount: usize) {
        *self.counts.entry(count).or_default() += amount;
    }

    pub fn excuse(&mut self, exemption: Exemption) {
        *self.exemptions.entry(exemption).or_default() += 1;
    }

    pub fn merge(&mut self, other: Self) {
        other.counts.into_iter().for_each(|(count, amount)| self.add(count, amount));
        for (exemption, uses) in other.exemptions {
            *self.exemptions.entry(exemption).or_default() += uses;
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (count, amount) in &self.counts {
            writeln!(f, "{amount:>10}  {count:?}")?;
        }
        for (exemption, uses) in &self.exemptions {
            writeln!(f, "{uses:>10}  excused as {exemption:?}: {exemption}")?;
        }
        Ok(())
    }
}

impl fmt::Display for Exemption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::StaleAfterGap => "a view does not mend itself after a gap",
            Self::StaleAfterNewRule => "a view does not follow a change of its user's rule",
            Self::TableLost => "a view is not told of keys that went with a broker's table",
            Self::BrokerUnknown => {
                "a view never gets the keys of a broker that its own had not met"
            }
            Self::MoveMissed => "a key that moves during a fault can stay at its earlier broker",
            Self::CopyOutlivesKey => "a late copy of an event can outlive its key's deletion",
            Self::KeyGoesBack => {
                "an event that is sent again can bring back a key that has left a view"
            }
            Self::DurableLost => {
                "a durable subscription whose files are gone is made anew without a gap"
            }
            Self::FiltersLost => "a set whose spool is damaged can lack filters after its one gap",
            Self::UnmarkedAfterFailedSave => {
                "what a home gives out while it cannot save can come again unmarked"
            }
            Self::StrayCopy => {
                "an old copy of an event can follow a new subscription's first watermark"
            }
            Self::CopyAfterHandover => {
                "a group that was handed over can give a copy of an event to a second member"
            }
        })
    }
}
