//! The latest event for each key: as of the journal's head, and as of what waits for the disk.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use bfsiena_wire::Row;

const SHARD_BITS: u32 = 10;
/// About the memory that a row takes beside its record.
const ROW_OVERHEAD_BYTES: u64 = 200;

/// Rows in the order of their keys. A clone is a cut that costs little, since a change copies only
/// its shard.
#[derive(Clone)]
pub struct Rows(Vec<Arc<BTreeMap<u128, Arc<Row>>>>);

impl Default for Rows {
    fn default() -> Self {
        Self((0..1 << SHARD_BITS).map(|_| Arc::default()).collect())
    }
}

impl Rows {
    /// The rows from a key on.
    pub fn starting_at(&self, key: u128) -> impl Iterator<Item = (u128, &Row)> {
        let rows = self.0[shard(key)..].iter().flat_map(move |shard| shard.range(key..));
        rows.map(|(&key, row)| (key, &**row))
    }

    fn get(&self, key: u128) -> Option<&Arc<Row>> {
        self.0[shard(key)].get(&key)
    }

    fn set(&mut self, key: u128, row: Option<Arc<Row>>) -> Option<Arc<Row>> {
        let shard = Arc::make_mut(&mut self.0[shard(key)]);
        match row {
            Some(row) => shard.insert(key, row),
            None => shard.remove(&key),
        }
    }
}

#[derive(Default)]
pub struct Table {
    /// As of the head. Only these are served and saved.
    pub rows: Rows,
    /// The time at which each of them expires, and its key.
    expiries: BTreeSet<(u64, u128)>,
    /// The changes beyond the head, in order, and the last of them for each key.
    staged: VecDeque<Change>,
    ahead: foldhash::HashMap<u128, Change>,
    /// The weight of the rows once those changes are made.
    bytes: u64,
}

#[derive(Clone)]
pub struct Change {
    /// It is made when the journal's head gets here.
    pub position: u64,
    pub key: u128,
    pub row: Option<Arc<Row>>,
}

impl Table {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The row that the next event of this key would replace.
    pub fn latest(&self, key: u128) -> Option<&Arc<Row>> {
        self.ahead.get(&key).map_or_else(|| self.rows.get(key), |change| change.row.as_ref())
    }

    /// What the table would weigh with this row.
    pub fn bytes_with(&self, key: u128, row: Option<&Arc<Row>>) -> u64 {
        self.bytes + weight(row) - weight(self.latest(key))
    }

    pub fn stage(&mut self, change: Change) {
        self.bytes = self.bytes_with(change.key, change.row.as_ref());
        self.ahead.insert(change.key, change.clone());
        self.staged.push_back(change);
    }

    /// Makes the changes that the journal has reached.
    pub fn advance(&mut self, head: u64) {
        while let Some(Change { position, key, row }) =
            self.staged.pop_front_if(|change| change.position <= head)
        {
            if self.ahead.get(&key).is_some_and(|last| last.position == position) {
                self.ahead.remove(&key);
            }
            let expiry = row.as_deref().and_then(expiry_us);
            if let Some(due) = self.rows.set(key, row).as_deref().and_then(expiry_us) {
                self.expiries.remove(&(due, key));
            }
            self.expiries.extend(expiry.map(|due| (due, key)));
        }
    }

    /// Drops the changes beyond a position, whose events the disk has refused.
    pub fn retract(&mut self, position: u64) {
        for (key, change) in std::mem::take(&mut self.ahead) {
            self.bytes = self.bytes + weight(self.rows.get(key)) - weight(change.row.as_ref());
        }
        let staged = std::mem::take(&mut self.staged).into_iter();
        staged.filter(|change| change.position <= position).for_each(|change| self.stage(change));
    }

    /// The keys whose time is over, and that nothing is about to change.
    pub fn expired(&self, now_us: u64) -> impl Iterator<Item = u128> {
        let due = self.expiries.range(..=(now_us, u128::MAX)).map(|&(_, key)| key);
        due.filter(|key| !self.ahead.contains_key(key))
    }
}

pub fn expiry_us(row: &Row) -> Option<u64> {
    Some(row.origin.time_us.saturating_add(row.view().ttl_us()?))
}

fn weight(row: Option<&Arc<Row>>) -> u64 {
    row.map_or(0, |row| ROW_OVERHEAD_BYTES + row.record.len() as u64)
}

/// Keys are digests, so their top bits spread them evenly.
fn shard(key: u128) -> usize {
    (key >> (u128::BITS - SHARD_BITS)) as usize
}

#[cfg(test)]
mod tests {
    use bfsiena_model::{Origin, PublisherId};

    use super::*;

    fn change(position: u64, key: u128) -> Change {
        let origin = Arc::new(Origin { publisher: PublisherId(1), time_us: 0, user: None });
        let record = vec![0; position as usize].into();
        Change { position, key, row: Some(Arc::new(Row { position, number: 0, origin, record })) }
    }

    fn positions(rows: &Rows) -> Vec<u64> {
        rows.starting_at(0).map(|(_, row)| row.position).collect()
    }

    #[test]
    fn only_what_is_synced_is_served_and_what_is_refused_leaves_no_trace() {
        let mut table = Table::default();
        for (position, key) in [(1, 7), (2, 7), (3, 7), (4, u128::MAX)] {
            table.stage(change(position, key));
        }
        table.advance(1);
        let cut = table.rows.clone();
        assert_eq!(table.latest(7).unwrap().position, 3);

        table.retract(2);
        table.advance(4);
        assert_eq!((positions(&cut), positions(&table.rows)), (vec![1], vec![2]));
        assert_eq!((table.bytes(), table.latest(u128::MAX)), (ROW_OVERHEAD_BYTES + 2, None));
    }
}
