//! The message that a client leaves for when it is lost.

use std::time::Duration;

use bfsiena_client::{Client, Error, Event};
use bfsiena_wire::Login;
use rmqtt_codec::v5::LastWill;
use tokio::time::{sleep, timeout};

use super::Gateway;
use super::fault::{Code, Fault};
use super::packet::{self, Publish};
use super::payload::Encoder;
use super::sessions::{Successor, Tenure};
use super::topic;
use crate::doorway::Arrival;

const CONFIRM_WITHIN: Duration = Duration::from_secs(5);

pub struct Will {
    event: Event,
    pub delay_s: u32,
    /// A will that waits logs in again, so that it takes none of its user's connections meanwhile.
    credentials: (Option<Login>, Arrival),
}

impl Will {
    /// Fails if the client could not publish it now.
    pub fn new(
        will: &LastWill,
        mut encoder: Encoder,
        client: &Client,
        credentials: (Option<Login>, Arrival),
    ) -> Result<Self, Fault> {
        let properties = packet::will_properties(will);
        if !topic::is_name(&will.topic) {
            return Err(Fault::new(Code::TopicNameInvalid, topic::NAME_RULE));
        } else if topic::is_servers(&will.topic) {
            return Err(Fault::new(Code::NotAuthorized, "the will has one of the server's topics"));
        } else if !packet::are_passable(&properties) {
            return Err(Fault::malformed("a property of the will is not valid"));
        }
        let publish = Publish {
            topic: &will.topic,
            qos: will.qos,
            retain: will.retain,
            expiry_s: will.message_expiry_interval.map(Into::into),
            properties: &properties,
            payload: &will.message,
        };
        let event = encoder.encode(&publish, None).map_err(Error::from)?.to_event();
        client.check(&event)?;
        Ok(Self { event, delay_s: will.will_delay_interval_sec.unwrap_or(0), credentials })
    }

    pub async fn publish(&self, client: &Client) {
        let publishing = async {
            client.publish(&self.event).await?;
            client.flush().await
        };
        if let Err(error) = timeout(CONFIRM_WITHIN, publishing).await.unwrap_or(Err(Error::Timeout))
        {
            tracing::warn!(topic = self.event.topic(), %error, "an MQTT will was not confirmed");
        }
    }

    /// Waits out the delay, and publishes unless the session has been continued.
    pub async fn publish_when_due(self, gateway: &Gateway, tenure: Tenure) {
        tokio::select! {
            biased;
            successor = tenure.lost() => if successor == Successor::Continues { return },
            () = sleep(Duration::from_secs(self.delay_s.into())) => {}
            () = gateway.stop.cancelled() => {}
        }
        let (login, arrival) = self.credentials.clone();
        match gateway.doorway.connect(login, arrival).name("mqtt will").await {
            Ok(client) => self.publish(&client).await,
            Err(error) => {
                tracing::warn!(topic = self.event.topic(), %error, "an MQTT will was not published");
            }
        }
    }
}
