//! Letters: messages between two brokers anywhere in the tree that arrive once and in order, for
//! as long as both remember each other. A change of tree only delays them.

use std::collections::{BTreeMap, VecDeque};

use bfsiena_wire::{BrokerId, Letter, Post, Routed};

use super::Net;

/// The weight of letters in flight to one broker. They travel with the control messages, so this
/// is what they can put ahead of those.
const WINDOW_BYTES: usize = 1 << 20;
/// Letters that nothing else bounds are dropped while this much waits for one broker.
const MAX_QUEUED_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct Mail {
    outgoing: BTreeMap<BrokerId, Outgoing>,
    /// For each sender: its series, and the number of the letter that is due.
    incoming: BTreeMap<BrokerId, (u64, u64)>,
}

struct Outgoing {
    /// Tells this numbering from one that was forgotten.
    series: u64,
    /// The letters without a receipt, the number of the first, and how many have been sent.
    letters: VecDeque<Letter>,
    first: u64,
    sent: usize,
    sent_bytes: usize,
    queued_bytes: usize,
}

impl Net {
    /// Sends a letter to another broker.
    pub fn post(&mut self, to: BrokerId, letter: Letter) {
        let series = self.next_serial();
        let outgoing = self.mail.outgoing.entry(to).or_insert_with(|| Outgoing {
            series,
            letters: VecDeque::new(),
            first: 0,
            sent: 0,
            sent_bytes: 0,
            queued_bytes: 0,
        });
        outgoing.queued_bytes += letter.weight();
        outgoing.letters.push_back(letter);
        self.send_letters(to);
    }

    /// Sends a letter that its receiver waits for with a deadline, if it stands a chance.
    pub fn post_if_clear(&mut self, to: BrokerId, letter: Letter) -> bool {
        self.tree.route(to).is_some() && self.post_if_room(to, letter)
    }

    /// Sends a letter that nothing else bounds, unless too much waits for its receiver.
    pub fn post_if_room(&mut self, to: BrokerId, letter: Letter) -> bool {
        let has_room =
            self.mail.outgoing.get(&to).is_none_or(|o| o.queued_bytes < MAX_QUEUED_BYTES);
        if has_room {
            self.post(to, letter);
        } else {
            tracing::debug!(?to, "dropping a letter, since too many wait");
        }
        has_room
    }

    /// Handles one step of the exchange, and returns the letter if it is the one that is due.
    pub fn take_post(&mut self, from: BrokerId, post: Post) -> Option<Letter> {
        match post {
            Post::Letter { series, first, number, letter } => {
                let due = self.mail.due(from, series, first).filter(|due| **due == number)?;
                *due += 1;
                self.send(
                    from,
                    Routed::Post(Post::Receipt { series, due: number + 1, resend: false }),
                );
                return Some(letter);
            }
            Post::Query { series, first, next } => {
                let due = *self.mail.due(from, series, first)?;
                self.send(from, Routed::Post(Post::Receipt { series, due, resend: due < next }));
            }
            Post::Receipt { series, due, resend } => {
                self.mail
                    .outgoing
                    .get_mut(&from)
                    .filter(|o| o.series == series)?
                    .receipt(due, resend);
                self.send_letters(from);
            }
        }
        None
    }

    /// Asks after letters without a receipt. The question follows them, so the answer tells
    /// those that are lost from those that are slow.
    pub fn query_post(&mut self) {
        let open = self.mail.outgoing.iter().filter(|(_, outgoing)| outgoing.sent > 0);
        let queries = open.map(|(&to, &Outgoing { series, first, sent, .. })| {
            (to, Post::Query { series, first, next: first + sent as u64 })
        });
        for (to, query) in queries.collect::<Vec<_>>() {
            self.send(to, Routed::Post(query));
        }
    }

    fn send_letters(&mut self, to: BrokerId) {
        while let Some(outgoing) = self.mail.outgoing.get_mut(&to)
            && outgoing.sent_bytes < WINDOW_BYTES
            && let Some(letter) = outgoing.letters.get(outgoing.sent).cloned()
        {
            let Outgoing { series, first, sent, .. } = *outgoing;
            outgoing.sent = sent + 1;
            outgoing.sent_bytes += letter.weight();
            self.send(
                to,
                Routed::Post(Post::Letter { series, first, number: first + sent as u64, letter }),
            );
        }
    }
}

impl Mail {
    pub fn forget(&mut self, broker: BrokerId) {
        self.outgoing.remove(&broker);
        self.incoming.remove(&broker);
    }

    fn due(&mut self, from: BrokerId, series: u64, first: u64) -> Option<&mut u64> {
        let known = self.incoming.entry(from).or_insert((series, first));
        if known.0 < series {
            *known = (series, first);
        }
        (known.0 == series && known.1 < u64::MAX).then_some(&mut known.1)
    }
}

impl Outgoing {
    fn receipt(&mut self, due: u64, resend: bool) {
        while self.first < due
            && let Some(letter) = self.letters.pop_front()
        {
            self.first += 1;
            self.queued_bytes -= letter.weight();
            self.sent = self.sent.saturating_sub(1);
            self.sent_bytes = self.sent_bytes.saturating_sub(letter.weight());
        }
        if resend {
            tracing::debug!(due, "letters were lost, and go again");
            self.sent = 0;
            self.sent_bytes = 0;
        }
    }
}
