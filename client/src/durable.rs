//! Looking after a durable subscription without being one of its members.

use std::fmt;
use std::time::Duration;

use bfsiena_wire::status::{self, DeadLetter, DurableRequest};
use serde::de::DeserializeOwned;

use crate::{Client, Error};

/// How long each broker has to answer.
const ANSWER_WITHIN: Duration = Duration::from_secs(10);

/// A [durable](crate::Subscribe::durable) subscription, by its name. Each method asks the brokers
/// within reach, and all but [`delete`](Self::delete) fail if none of them has it.
#[derive(Clone)]
pub struct Durable {
    client: Client,
    request: DurableRequest,
}

impl Durable {
    /// Makes it another user's, or with `""` that of anonymous clients. That takes the rights
    /// `status` and `deploy`.
    pub fn of_user(mut self, user: &str) -> Self {
        self.request.user = Some(user.into());
        self
    }

    /// The filters of a set, by ascending id. A large one is read in pages, between which it may change.
    pub async fn filters(&self) -> Result<Vec<(u64, String)>, Error> {
        self.list(status::DURABLE_FILTERS).await
    }

    /// The [dead letters](crate::Subscribe::max_failures) that it keeps, the oldest job first.
    pub async fn dead_letters(&self) -> Result<Vec<DeadLetter>, Error> {
        Ok(self.list(status::DEAD_LETTERS).await?.into_iter().map(|(_, letter)| letter).collect())
    }

    /// Puts its dead letters at the end of its backlog as new jobs, and returns how many. No other
    /// subscription gets them again.
    pub async fn resend(&self) -> Result<u64, Error> {
        Ok(self.find(status::RESEND).await?.1)
    }

    /// Forgets its dead letters, and returns how many.
    pub async fn discard(&self) -> Result<u64, Error> {
        Ok(self.find(status::DISCARD).await?.1)
    }

    /// See [`Client::delete_durable`].
    pub async fn delete(&self) -> Result<bool, Error> {
        let mut was_known = false;
        for broker in self.client.brokers().await?.brokers {
            was_known |= self.ask::<bool>(&broker, status::DELETE_DURABLE, 0).await?;
        }
        Ok(was_known)
    }

    pub(crate) fn new(client: Client, name: &str) -> Self {
        Self { client, request: DurableRequest { name: name.into(), ..DurableRequest::default() } }
    }

    async fn list<T: DeserializeOwned>(&self, method: &str) -> Result<Vec<(u64, T)>, Error> {
        let (home, mut page): (_, Vec<(u64, T)>) = self.find(method).await?;
        let mut all = Vec::new();
        while let Some(from) = page.last().and_then(|(last, _)| last.checked_add(1)) {
            all.append(&mut page);
            page =
                self.ask::<Option<_>>(&home, method, from).await?.ok_or_else(|| self.missing())?;
        }
        all.append(&mut page);
        Ok(all)
    }

    /// The first broker that has it, and its answer.
    async fn find<T: DeserializeOwned>(&self, method: &str) -> Result<(String, T), Error> {
        for broker in self.client.brokers().await?.brokers {
            if let Some(answer) = self.ask(&broker, method, 0).await? {
                return Ok((broker, answer));
            }
        }
        Err(self.missing())
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        broker: &str,
        method: &str,
        from: u64,
    ) -> Result<T, Error> {
        let argument =
            serde_json::json!(DurableRequest { from, ..self.request.clone() }).to_string();
        let call = self.client.call(Some(broker), method, &argument);
        tokio::time::timeout(ANSWER_WITHIN, call).await.or(Err(Error::Timeout))?
    }

    fn missing(&self) -> Error {
        let name = &self.request.name;
        Error::Refused {
            reason: format!("no broker within reach has a durable subscription `{name}`"),
        }
    }
}

impl fmt::Debug for Durable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Durable").field("name", &self.request.name).finish_non_exhaustive()
    }
}
