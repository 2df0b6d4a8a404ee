//! A companion reaches those who may see the old event. The update in it, they may not.

use bfsiena_model::Filter;
use bfsiena_wire::{Companion, Excerpt, Run, Selection};
use bytes::Bytes;

/// A copy of companions without the updates that do not match `rule`.
pub fn censor(companions: Selection<'_>, rule: &Filter) -> Excerpt {
    let mut runs = Vec::new();
    let mut records = Vec::new();
    for (run, old) in companions.events() {
        let start = records.len();
        let Some(mut companion) = Companion::read(old) else { continue };
        companion.update.take_if(|(_, row)| !rule.matches_ref(row.view()));
        if companion.write(old, &mut records).is_ok() {
            Run { bytes: start..records.len(), label: 0..0, ..run }.append_to(&mut runs);
        }
    }
    let source = companions.source.clone();
    Excerpt { source, runs: runs.into(), labels: Bytes::new(), records: records.into() }
}
