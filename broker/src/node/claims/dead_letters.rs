//! Publishes the events that have failed too often. One leaves its subscription only when the
//! journal has it, so a crash in between may publish it twice and cannot lose it.

use bfsiena_wire::{EventId, GroupId};
use bytes::Bytes;

use super::{Context, Durables};

/// The most dead letters on their way to the journal, in number and about in bytes.
const MAX_BURIALS: usize = 1024;
const MAX_BURIAL_BYTES: usize = 8 << 20;

pub struct Burial {
    subscription: GroupId,
    event: EventId,
    bytes: usize,
}

impl Durables {
    /// The next dead letters to be published, each with the user who published its event.
    pub fn begin_burials(
        &mut self,
        Context { net, home, .. }: &mut Context<'_>,
    ) -> Vec<(Bytes, Option<String>)> {
        let mut letters = Vec::new();
        let mut bytes: usize = self.burials.iter().map(|burial| burial.bytes).sum();
        for id in home.with_dead_letters() {
            while self.burials.len() < MAX_BURIALS
                && bytes < MAX_BURIAL_BYTES
                && let Some((event, entry)) = home.ledger(&id).and_then(|l| l.pop_dead())
            {
                let user = entry.source.origin.user.clone();
                let letter = entry.view().to_event().to_dead_letter(&id.name);
                let Ok(letter) = letter.inspect_err(|error| tracing::error!("in {id}: {error}"))
                else {
                    home.tell_damage(net, &id);
                    home.ledger(&id).into_iter().for_each(|l| l.acknowledge(event, net.now.uptime));
                    continue;
                };
                let record = Bytes::copy_from_slice(letter.view().record());
                bytes += record.len();
                self.burials.push_back(Burial {
                    subscription: id.clone(),
                    event,
                    bytes: record.len(),
                });
                letters.push((record, user));
            }
        }
        letters
    }

    /// The oldest dead letter on its way is in the journal, or has been refused.
    pub fn end_burial(&mut self, cx: &mut Context<'_>, is_journalled: bool) {
        let burial = self.burials.pop_front().expect("each dead letter comes back once");
        match cx.home.ledger(&burial.subscription) {
            Some(ledger) if is_journalled => ledger.acknowledge(burial.event, cx.net.now.uptime),
            Some(ledger) => ledger.push_dead(burial.event),
            None => return,
        }
        self.touch(&burial.subscription);
    }
}
