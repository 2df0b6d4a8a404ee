//! An application on the real client session. It keeps a record of all that it does and sees.

mod calls;
mod publishing;
mod snapshot;
mod subscription;
mod work;

use std::time::Duration;

use bfsiena_client::session::{Session, Terms};
use bfsiena_client::{Filter, PublisherId};
use bfsiena_wire::{ClientHello, Login};
use bytes::BytesMut;

pub use self::calls::{Asked, Question, REQUEST_DEADLINE, Reply};
pub use self::publishing::{Kind, Published, identify};
pub use self::subscription::{DURABLE, Role, Seen, Subscription, Version};
pub use self::work::Receipt;

pub struct App {
    pub index: usize,
    pub id: PublisherId,
    /// How it wants the jobs of a durable subscription.
    pub terms: Terms,
    /// The name of its user, which is also its token.
    pub user: Option<String>,
    /// All the rules that its user has had, oldest first.
    pub rules: Vec<Rules>,
    pub session: Session,
    pub hosts: Vec<usize>,
    /// Its wire, and the run of the broker at the other end.
    pub attached: Option<(usize, u64)>,
    /// When its latest wire was made.
    pub attached_at: Duration,
    pub frozen_until: Duration,
    /// The time at which it last acted.
    pub now: Duration,
    pub published: Vec<Published>,
    /// How many events it has been told were rejected.
    pub rejections: usize,
    pub subscriptions: Vec<Subscription>,
    pub asked: Vec<Asked>,
    pub replies: Vec<Reply>,
}

/// What a user may do from some time on. No rule allows everything.
#[derive(Clone, Default)]
pub struct Rules {
    pub since: Duration,
    pub publish: Option<Filter>,
    pub receive: Option<Filter>,
    /// The brokers do not know the user at all.
    pub is_revoked: bool,
}

impl App {
    pub fn new(index: usize, hosts: Vec<usize>, user: Option<String>) -> Self {
        let hello = ClientHello {
            name: format!("app{index}").into(),
            secret: (index as u128).to_le_bytes(),
            may_be_held: true,
            login: user.clone().map(|token| Login::Token(token.into())),
            mandate: None,
        };
        Self {
            index,
            id: hello.publisher(),
            terms: Terms::default(),
            user,
            rules: vec![Rules::default()],
            session: Session::new(hello),
            hosts,
            attached: None,
            attached_at: Duration::ZERO,
            frozen_until: Duration::ZERO,
            now: Duration::ZERO,
            published: Vec::new(),
            rejections: 0,
            subscriptions: Vec::new(),
            asked: Vec::new(),
            replies: Vec::new(),
        }
    }

    /// The rules that were in force at any time from `start` through `end`.
    pub fn rules_between(&self, start: Duration, end: Duration) -> &[Rules] {
        let first = self.rules.partition_point(|rules| rules.since < start).saturating_sub(1);
        &self.rules[first..self.rules.partition_point(|rules| rules.since <= end)]
    }

    /// Says whether the connection goes on.
    pub fn receive(&mut self, input: &mut BytesMut, now: Duration) -> bool {
        let settled = self.settled();
        let numbered = self.session.published();
        let goes_on = self.session.receive(input).is_ok();
        self.note_outcomes(settled, numbered, now);
        self.note_rounds(now);
        self.note_answers(now);
        goes_on
    }

    /// Reads up to `limit` items from each subscription that is not paused, and answers requests.
    pub fn read(&mut self, now: Duration, limit: usize) {
        let mut requests = Vec::new();
        // The broker at the other end judges by the rules of the time when it admitted the client.
        let judged_at = if self.attached.is_some() { self.attached_at } else { now };
        for subscription in self.subscriptions.iter_mut().filter(|s| s.is_open()) {
            subscription.read(&mut self.session, (now, judged_at), limit, &mut requests);
        }
        requests.iter().for_each(|request| self.reply(now, request));
    }
}
