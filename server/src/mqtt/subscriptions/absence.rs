//! Carries a session's set of filters, open and unread, from one connection to the next.

use bfsiena_client::{ConnectionState, Error, StateChanges};

use super::{Refusal, Subscriptions};

impl Subscriptions {
    pub fn user(&self) -> Option<String> {
        self.client.grant().user.as_deref().map(String::from)
    }

    /// Gives up all but the set, and returns the changes of the client that it is open on. `None`
    /// means that there is no set to go on with.
    pub fn suspend(&mut self) -> Option<StateChanges> {
        if let Some(earlier) = self.earlier_client.take() {
            self.client = earlier;
        }
        // A member that does not read would keep its share from the rest of its group.
        self.members.clear();
        // Retained messages can be large, and may be replaced before the client returns.
        for id in std::mem::take(&mut self.retained).waiting() {
            self.entries.entry(id).and_modify(|entry| entry.options.is_owed_retained = true);
        }
        self.tidy();
        let changes = self.client.state_changes();
        let is_connected = matches!(self.client.state(), ConnectionState::Connected { .. });
        (self.set.is_some() && !self.is_unsound && is_connected).then_some(changes)
    }

    /// Takes the place of suspended subscriptions, and returns a refusal if a group has one. Only the
    /// set stays on their client: all else is done under the new connection's own login.
    pub async fn continue_with(&mut self, suspended: Self) -> Result<Option<Refusal>, Error> {
        let client = self.client.clone();
        *self = Self { client, earlier_client: Some(suspended.client.clone()), ..suspended };
        let refused = self.join_groups(self.entries.keys().copied().collect()).await?;
        self.fetch_retained(|_| false).await?;
        Ok(refused.into_values().next())
    }
}
