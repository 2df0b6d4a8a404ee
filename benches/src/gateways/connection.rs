//! An MQTT 3.1.1 client that reads and writes in batches, since a slow one would hide the servers.

use std::net::SocketAddr;
use std::num::NonZeroU16;

use bfsiena_load::network::Error;
use bytestring::ByteString;
use rmqtt_codec::types::Publish;
use rmqtt_codec::v3::{Codec, Connect, ConnectAckReason, Packet, QoS, SubscribeReturnCode};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_util::bytes::{Bytes, BytesMut};
use tokio_util::codec::{Decoder, Encoder};

use super::patiently;

pub struct Connection {
    stream: TcpStream,
    codec: Codec,
    input: BytesMut,
    output: BytesMut,
    /// How much room a read is given.
    pub read_bytes: usize,
    packet_id: NonZeroU16,
}

/// A clean session without a keep-alive.
pub fn hello(client_id: &str) -> Connect {
    Connect { clean_session: true, ..Connect::default() }.client_id(client_id)
}

impl Connection {
    pub async fn open(server: SocketAddr, hello: Connect) -> Result<Self, Error> {
        Self::over(TcpStream::connect(server).await?, hello).await
    }

    pub async fn over(stream: TcpStream, hello: Connect) -> Result<Self, Error> {
        stream.set_nodelay(true)?;
        let (codec, input, output) = Default::default();
        let mut connection =
            Self { stream, codec, input, output, read_bytes: 4 << 10, packet_id: NonZeroU16::MIN };
        match connection.ask(hello.into()).await? {
            Packet::ConnectAck(ack) if ack.return_code == ConnectAckReason::ConnectionAccepted => {
                Ok(connection)
            }
            other => Err(unexpected(&other)),
        }
    }

    pub async fn subscribe(&mut self, topic: &str, qos: QoS) -> Result<(), Error> {
        let (packet_id, topic_filters) = (self.next_packet_id(), vec![(topic.into(), qos)]);
        match self.ask(Packet::Subscribe { packet_id, topic_filters }).await? {
            Packet::SubscribeAck { status, .. }
                if status == [SubscribeReturnCode::Success(qos)] =>
            {
                Ok(())
            }
            other => Err(unexpected(&other)),
        }
    }

    pub fn queue_publish(
        &mut self,
        topic: &'static str,
        qos: QoS,
        payload: Bytes,
    ) -> Result<(), Error> {
        let packet_id = (qos != QoS::AtMostOnce).then(|| self.next_packet_id());
        let topic = ByteString::from_static(topic);
        let publish =
            Publish { dup: false, retain: false, qos, topic, packet_id, payload, properties: None };
        self.queue(publish.into())
    }

    pub fn queue(&mut self, packet: Packet) -> Result<(), Error> {
        self.codec
            .encode(packet, &mut self.output)
            .map_err(|error| Error::Server("MQTT", error.to_string()))
    }

    pub async fn write(&mut self) -> Result<(), Error> {
        Ok(self.stream.write_all_buf(&mut self.output).await?)
    }

    /// The next packet, if it has been read already.
    pub fn buffered(&mut self) -> Result<Option<Packet>, Error> {
        let decoded = self.codec.decode(&mut self.input);
        Ok(decoded
            .map_err(|error| Error::Server("MQTT", error.to_string()))?
            .map(|(packet, _)| packet))
    }

    pub async fn next(&mut self) -> Result<Packet, Error> {
        loop {
            if let Some(packet) = self.buffered()? {
                return Ok(packet);
            }
            self.input.reserve(self.read_bytes);
            if self.stream.read_buf(&mut self.input).await? == 0 {
                return Err(Error::Server("MQTT", "the server closed the connection".into()));
            }
        }
    }

    async fn ask(&mut self, packet: Packet) -> Result<Packet, Error> {
        self.queue(packet)?;
        self.write().await?;
        patiently("an answer", self.next()).await
    }

    fn next_packet_id(&mut self) -> NonZeroU16 {
        self.packet_id = self.packet_id.checked_add(1).unwrap_or(NonZeroU16::MIN);
        self.packet_id
    }
}

pub fn unexpected(packet: &Packet) -> Error {
    Error::Server("MQTT", format!("the server sent {packet:?}"))
}
