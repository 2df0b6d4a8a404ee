//! Messages between two brokers that must not be lost, and how that is seen to.

use serde::{Deserialize, Serialize};

use crate::{Answer, Blob, Call, ClientHello, Join, JournalId, PublisherId, Sight, ToBroker};

/// One step of the exchange of letters between two brokers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Post {
    /// A letter. One that is not the next is dropped.
    Letter {
        /// The sender's numbering. A higher one replaces a lower.
        series: u64,
        /// The oldest letter without a receipt: where a receiver that is new to the series starts.
        first: u64,
        /// This letter's number.
        number: u64,
        /// The letter.
        letter: Letter,
    },
    /// Asks for a receipt.
    Query {
        /// As in a letter.
        series: u64,
        /// As in a letter.
        first: u64,
        /// The number after the last letter sent.
        next: u64,
    },
    /// All letters before `due` have come.
    Receipt {
        /// The series.
        series: u64,
        /// The next letter wanted.
        due: u64,
        /// A query has shown that it was lost.
        resend: bool,
    },
}

/// What one broker writes to another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Letter {
    /// Between the home of a group's member and the group's owner, under the former's number.
    Tunnel(u64, Tunnelled),
    /// The call of one of the sender's clients.
    Call(PublisherId, Call),
    /// For one of the receiver's clients: the answer to its call or request of this number.
    Answer(PublisherId, u64, Answer),
    /// From edge to edge: [`Row`](crate::Row)s of this journal, whose keys the receiver should give
    /// up unless its own are later.
    Rows(JournalId, Blob),
}

/// What goes through a tunnel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Tunnelled {
    /// To the owner: a client that speaks this version joins.
    Open(ClientHello, u8, Box<Join>),
    /// To the owner: what the member has said.
    Request(ToBroker),
    /// To the owner: the member is gone.
    Close,
    /// From the owner: whole frames for the member.
    Frames(Blob),
    /// From the owner: it has given the member up.
    Closed,
}

impl Letter {
    /// About its size in bytes.
    pub fn weight(&self) -> usize {
        128 + match self {
            Self::Tunnel(_, Tunnelled::Frames(Blob(bytes)))
            | Self::Rows(_, Blob(bytes))
            | Self::Answer(.., Answer::Event(Blob(bytes))) => bytes.len(),
            Self::Answer(.., Answer::Page(page)) => page.rows.0.len(),
            Self::Tunnel(_, Tunnelled::Open(.., join)) => {
                let rule =
                    if let Sight::Only(rule) = &join.settings.sight { rule.len() } else { 0 };
                join.filter.len() + join.settings.key.as_ref().map_or(0, |key| key.len()) + rule
            }
            Self::Tunnel(_, Tunnelled::Request(ToBroker::Acknowledge(message))) => {
                24 * (message.done.len() + message.failed.len())
            }
            Self::Tunnel(_, Tunnelled::Request(ToBroker::Work(work))) => work.weight(),
            Self::Tunnel(_, Tunnelled::Request(ToBroker::Amend(amendment))) => {
                let texts = amendment.change.filters.iter().map(|(_, text)| text.as_deref());
                texts.map(|text| 16 + text.map_or(0, str::len)).sum()
            }
            Self::Call(_, Call { argument: text, .. }) | Self::Answer(.., Answer::Json(text)) => {
                text.len()
            }
            _ => 0,
        }
    }
}
