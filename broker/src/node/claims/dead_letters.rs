//! Publishes the jobs that have failed too often. One leaves its backlog only when the journal has
//! it, so a crash in between may publish it twice and cannot lose it.

use bfsiena_wire::GroupId;
use bytes::Bytes;

use super::{Context, Durables};
use crate::node::queue::Letter;

/// The most dead letters on their way to the journal, in number and about in bytes.
const MAX_BURIALS: usize = 1024;
const MAX_BURIAL_BYTES: usize = 8 << 20;

pub struct Burial {
    subscription: (GroupId, u64),
    number: u64,
    letter: Letter,
}

impl Durables {
    /// The next dead letters to be published, each with the user who published its event.
    pub fn begin_burials(
        &mut self,
        Context { net, home, .. }: &mut Context<'_>,
    ) -> Vec<(Bytes, Option<String>)> {
        let mut records = Vec::new();
        let mut bytes: usize =
            self.burials.iter().map(|burial| burial.letter.event.records.len()).sum();
        for id in home.with_dying_jobs() {
            while self.burials.len() < MAX_BURIALS
                && bytes < MAX_BURIAL_BYTES
                && let Some(owner) = home.queue(&id).map(|queue| queue.owner)
                && let Some((number, letter)) = home.next_dying_job(&id)
            {
                let (_, event) =
                    letter.event.select().events().next().expect("a letter has one event");
                match event.to_event().to_dead_letter(&id.name, &letter.reason, letter.attempts) {
                    Ok(published) => {
                        let record = Bytes::copy_from_slice(published.view().record());
                        records.push((record, letter.event.source.origin.user.clone()));
                        bytes += letter.event.records.len();
                        self.burials.push_back(Burial {
                            subscription: (id.clone(), owner),
                            number,
                            letter,
                        });
                    }
                    Err(error) => {
                        tracing::error!(
                            "a dead letter of {id} is kept, and cannot be published: {error}"
                        );
                        home.bury(net, (&id, owner), number, Some(letter));
                    }
                }
            }
        }
        records
    }

    /// The oldest dead letter on its way is in the journal, or has been refused.
    pub fn end_burial(&mut self, cx: &mut Context<'_>, is_journalled: bool) {
        let burial = self.burials.pop_front().expect("each dead letter comes back once");
        let Burial { subscription: (id, owner), number, letter } = burial;
        cx.home.bury(cx.net, (&id, owner), number, is_journalled.then_some(letter));
    }
}
