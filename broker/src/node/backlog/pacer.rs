//! Slows the publishers that fill a backlog to the speed at which it is read.
//!
//! Each has an account. It is charged for what it adds, and all are credited alike with what is
//! read. One that is in debt waits. A publisher that adds less than its share never is.

use std::collections::BTreeMap;
use std::time::Duration;

use bfsiena_wire::{JournalId, PublisherId};

/// Pacing begins when a backlog is this full, and there publishers may add just what is read.
const STEADY_FILL: f64 = 0.5;
/// Towards this they may add less and less, and at it nothing.
const STOP_FILL: f64 = 0.875;
const RELEASE_FILL: f64 = 0.25;
/// Debts and savings are no larger than this, or than the last credit. What came before a
/// publisher heard of the pacing is then no reason for one long stop.
const MIN_BURST_BYTES: i64 = 16 << 10;
/// A publisher that has added nothing for this long, and has no debt, is free again.
const IDLE_AFTER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Pacer {
    accounts: BTreeMap<(JournalId, PublisherId), Account>,
    /// What has been read since the last credit, and the size of that credit.
    earned_bytes: u64,
    credit_bytes: i64,
    /// An edge should hear of a change at once.
    has_news: bool,
}

struct Account {
    balance_bytes: i64,
    charged_at: Duration,
}

impl Pacer {
    pub fn is_on(&self) -> bool {
        !self.accounts.is_empty()
    }

    pub fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news)
    }

    /// The paced publishers of a journal, and whether each must wait.
    pub fn paces(&self, journal: JournalId) -> impl Iterator<Item = (PublisherId, bool)> {
        let all = (journal, PublisherId(0))..=(journal, PublisherId(u64::MAX));
        self.accounts.range(all).map(|(&(_, publisher), account)| (publisher, account.is_in_debt()))
    }

    pub fn is_pacing(&self, publisher: PublisherId) -> bool {
        self.accounts.keys().any(|&(_, paced)| paced == publisher)
    }

    /// `fill` is the backlog's size over its bound.
    pub fn charge(
        &mut self,
        payer: (JournalId, PublisherId),
        bytes: u64,
        fill: f64,
        uptime: Duration,
    ) {
        if fill < STEADY_FILL && !self.is_on() {
            return;
        }
        let burst = self.burst_bytes();
        let account = self.accounts.entry(payer).or_insert_with(|| {
            self.has_news = true;
            Account { balance_bytes: 0, charged_at: uptime }
        });
        account.balance_bytes = (account.balance_bytes - bytes as i64).max(-burst);
        account.charged_at = uptime;
    }

    pub fn earn(&mut self, bytes: u64) {
        self.earned_bytes += if self.is_on() { bytes } else { 0 };
    }

    /// Shares out what has been earned. What one account has no room for goes to the others.
    pub fn settle(&mut self, fill: f64) {
        let earned = std::mem::take(&mut self.earned_bytes);
        if fill < RELEASE_FILL {
            self.has_news |= self.is_on();
            return self.accounts.clear();
        }
        let mut left = (earned as f64 * (STOP_FILL - fill) / (STOP_FILL - STEADY_FILL)) as i64;
        if left <= 0 {
            return;
        }
        self.credit_bytes = left;
        let burst = self.burst_bytes();
        let mut accounts: Vec<_> = self.accounts.values_mut().collect();
        accounts.sort_by_key(|account| -account.balance_bytes);
        for (unserved, account) in (1..=accounts.len() as i64).rev().zip(accounts) {
            let was_in_debt = account.is_in_debt();
            let credit = (left / unserved).min(burst - account.balance_bytes).max(0);
            account.balance_bytes += credit;
            left -= credit;
            self.has_news |= was_in_debt && !account.is_in_debt();
        }
    }

    pub fn forget_idle(&mut self, uptime: Duration) {
        self.accounts.retain(|_, a| a.is_in_debt() || uptime < a.charged_at + IDLE_AFTER);
    }

    fn burst_bytes(&self) -> i64 {
        self.credit_bytes.max(MIN_BURST_BYTES)
    }
}

impl Account {
    fn is_in_debt(&self) -> bool {
        self.balance_bytes < 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const JOURNAL: JournalId = JournalId(1);

    /// What each publisher gets to add, if it offers so much for every 10,000 bytes that are read.
    fn shares<const N: usize>(offers: [u64; N], fill: f64) -> [u64; N] {
        let mut pacer = Pacer::default();
        let mut added = [0; N];
        for _ in 0..1_000 {
            for (at, offer) in offers.into_iter().enumerate() {
                let publisher = PublisherId(at as u64);
                for _ in 0..offer / 100 {
                    if !pacer.paces(JOURNAL).any(|pace| pace == (publisher, true)) {
                        pacer.charge((JOURNAL, publisher), 100, fill, Duration::ZERO);
                        added[at] += 100;
                    }
                }
            }
            pacer.earn(10_000);
            pacer.settle(fill);
        }
        added.map(|bytes| (bytes + 50_000) / 100_000 * 100)
    }

    #[test]
    fn those_that_flood_share_what_the_modest_leave() {
        assert_eq!(shares([20_000, 1_000, 12_000], STEADY_FILL), [4_500, 1_000, 4_500]);
    }

    #[test]
    fn the_fuller_the_backlog_the_less_may_be_added() {
        let fills = [0.4, STEADY_FILL, 0.6875, STOP_FILL];
        assert_eq!(fills.map(|fill| shares([20_000], fill)[0]), [20_000, 10_000, 5_000, 0]);
    }
}
