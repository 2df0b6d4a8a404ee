//! Why a subscription, a filter or a member is refused. The client is told in these words.

use bfsiena_model::FilterError;
use bfsiena_wire::{GroupId, Text};

use crate::node::outlet::OutletError;

#[derive(Debug, thiserror::Error)]
pub enum SubscribeError {
    #[error(transparent)]
    Filter(#[from] FilterError),
    #[error(transparent)]
    Outlet(#[from] OutletError),
    #[error("the client is gone")]
    ClientGone,
    #[error("the subscription's number is in use")]
    NumberInUse,
    #[error("the position names too many journals that the broker does not know")]
    UnknownJournals,
    #[error("a connection holds at most {0} subscriptions")]
    ConnectionFull(usize),
    #[error("the client has its limit of {0} subscriptions")]
    ClientLimit(u64),
    #[error("a subscription holds at most {0} filters")]
    SetFull(usize),
    #[error("the broker has its limit of {0} filters")]
    TooManyFilters(usize),
    #[error("the broker's filters have their limit of {} MiB", .0 >> 20)]
    TooMuchText(usize),
    #[error("the user's rule has $time, $publisher or $user, so it can have no snapshot")]
    RuleForbidsSnapshot,
    #[error("a durable subscription has the policy `wait`, and no watermarks")]
    NotDurable,
    #[error("only a durable subscription can be shared as a set of filters")]
    SetNotDurable,
    #[error("{0}")]
    NotStored(Text),
    #[error("a group has at most {0} members")]
    GroupFull(usize),
    /// It holds the words for what the group has and the member has not asked for.
    #[error("{0} {1}")]
    GroupDiffers(GroupId, String),
    #[error("the members of {0} have another access rule")]
    OtherRule(GroupId),
}
