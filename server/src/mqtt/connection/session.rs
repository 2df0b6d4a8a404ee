//! What a connection holds of its session, and the requests that change it.

use bfsiena_client::{Client, Error};
use rmqtt_codec::v5::{
    Packet, Subscribe, SubscribeAck, SubscribeAckReason, SubscriptionOptions, Unsubscribe,
    UnsubscribeAck, UnsubscribeAckReason,
};

use crate::mqtt::inbound::Inbound;
use crate::mqtt::outbound::Outbound;
use crate::mqtt::packet::{Dialect, QoS};
use crate::mqtt::sessions::Tenure;
use crate::mqtt::state::{Options, State};
use crate::mqtt::subscriptions::Subscriptions;
use crate::mqtt::will::Will;

pub struct Session {
    pub client: Client,
    pub tenure: Tenure,
    pub expiry_s: u32,
    pub inbound: Inbound,
    pub outbound: Outbound,
    pub subscriptions: Subscriptions,
    pub will: Option<Will>,
}

impl Session {
    pub fn is_persistent(&self) -> bool {
        self.expiry_s > 0
    }

    /// Publishes the state, or deletes it if the session ends with its connection.
    pub async fn save(&mut self, is_connected: bool) -> Result<(), Error> {
        let state = self.is_persistent().then(|| {
            let (subscriptions, position) = self.subscriptions.store();
            let (flights, next_id) = self.outbound.store();
            // Stale ids would pass new messages off as repeats, so only a last state has any.
            let unreleased = if is_connected { Vec::new() } else { self.inbound.unreleased() };
            let departure = (!is_connected).then(|| self.tenure.departure());
            State { is_connected, subscriptions, position, flights, next_id, unreleased, departure }
        });
        self.tenure.save(state, self.expiry_s).await
    }

    pub async fn subscribe(
        &mut self,
        request: Subscribe,
        dialect: Dialect,
    ) -> Result<Packet, Error> {
        let Subscribe { packet_id, id, topic_filters, .. } = request;
        let requests = topic_filters.iter().map(|(filter, options)| {
            let SubscriptionOptions { qos, no_local, retain_as_published, retain_handling } =
                *options;
            let (filter, identifier) = (filter.to_string(), id.map(Into::into));
            let options = Options {
                filter,
                qos,
                no_local,
                retain_as_published,
                identifier,
                is_owed_retained: false,
            };
            (options, retain_handling)
        });
        let outcomes = self.subscriptions.add(requests.collect(), None).await?;
        self.commit().await?;
        let status = outcomes.iter().zip(&topic_filters).map(|(outcome, (_, options))| {
            match (outcome, options.qos) {
                (Err((code, _)), _) => *code,
                (Ok(()), QoS::AtMostOnce) => SubscribeAckReason::GrantedQos0,
                (Ok(()), QoS::AtLeastOnce) => SubscribeAckReason::GrantedQos1,
                (Ok(()), QoS::ExactlyOnce) => SubscribeAckReason::GrantedQos2,
            }
        });
        let reason =
            outcomes.iter().find_map(|outcome| outcome.as_ref().err()).map(|(_, reason)| reason);
        if let Some(reason) = reason {
            tracing::info!(
                client_id = self.subscriptions.client_id(),
                reason,
                "MQTT filter refused"
            );
        }
        let (status, reason_string) =
            (status.collect(), reason.and_then(|reason| dialect.reason(reason)));
        Ok(Packet::SubscribeAck(SubscribeAck {
            packet_id,
            properties: vec![],
            reason_string,
            status,
        }))
    }

    pub async fn unsubscribe(&mut self, request: Unsubscribe) -> Result<Packet, Error> {
        let Unsubscribe { packet_id, topic_filters, .. } = request;
        let existed = self.subscriptions.remove(&topic_filters).await?;
        self.commit().await?;
        let reason = |existed| match existed {
            true => UnsubscribeAckReason::Success,
            false => UnsubscribeAckReason::NoSubscriptionExisted,
        };
        let status = existed.into_iter().map(reason).collect();
        Ok(Packet::UnsubscribeAck(UnsubscribeAck {
            packet_id,
            properties: vec![],
            reason_string: None,
            status,
        }))
    }

    /// Makes a change of subscriptions last, before the client is told of it.
    async fn commit(&mut self) -> Result<(), Error> {
        if self.is_persistent() {
            self.save(true).await?;
            self.tenure.sync().await?;
        }
        Ok(())
    }
}
