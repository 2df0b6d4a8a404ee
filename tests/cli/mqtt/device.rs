//! An MQTT client written by hand, which does nothing unless it is told to.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::port;
use crate::network::Broker;
use crate::running::PATIENCE;

/// The bodies of CONNACK.
pub const NEW: [u8; 2] = [0, 0];
pub const PRESENT: [u8; 2] = [1, 0];
pub const UNAVAILABLE: [u8; 2] = [0, 3];

pub const PUBLISH: u8 = 0x30;
const AT_LEAST_ONCE: u8 = 0x02;
pub const RETAIN: u8 = 0x01;

/// The packets that it sends are all under 128 bytes.
pub struct Device(TcpStream);

impl Device {
    /// Sends CONNECT, and does not wait for the answer.
    pub fn dial(broker: &Broker, id: &str, is_clean: bool) -> Self {
        Self::dial_with(broker, &[&[4, u8::from(is_clean) << 1, 0, 0], &text(id)])
    }

    /// The same with all that follows the name of the protocol.
    pub fn dial_with(broker: &Broker, parts: &[&[u8]]) -> Self {
        let stream = TcpStream::connect(format!("127.0.0.1:{}", port(broker, "mqtt"))).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut device = Self(stream);
        device.send(0x10, &[&text("MQTT"), &parts.concat()]);
        device
    }

    #[track_caller]
    pub fn connect(broker: &Broker, id: &str, is_clean: bool, expected: [u8; 2]) -> Self {
        let mut device = Self::dial(broker, id, is_clean);
        assert_eq!(device.next(), (0x20, expected.into()));
        device
    }

    pub fn subscribe(&mut self, topic: &str) {
        self.send(0x82, &[&[0, 1], &text(topic), &[1]]);
    }

    /// Publishes at QoS 1, and waits for the acknowledgement.
    pub fn publish(&mut self, flags: u8, topic: &str, payload: &str) {
        self.send(PUBLISH | AT_LEAST_ONCE | flags, &[&text(topic), &[0, 1], payload.as_bytes()]);
        assert_eq!(self.next().0, 0x40);
    }

    pub fn leave(mut self) {
        self.send(0xe0, &[]);
        self.0.read_to_end(&mut Vec::new()).unwrap();
    }

    pub fn send(&mut self, first: u8, parts: &[&[u8]]) {
        let body = parts.concat();
        self.0.write_all(&[&[first, body.len() as u8], &body[..]].concat()).unwrap();
    }

    pub fn next(&mut self) -> (u8, Vec<u8>) {
        let first = self.byte();
        let mut length = 0;
        for shift in [0, 7, 14, 21] {
            let byte = self.byte();
            length |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        let mut body = vec![0; length];
        self.0.read_exact(&mut body).unwrap();
        (first, body)
    }

    fn byte(&mut self) -> u8 {
        let mut byte = [0];
        self.0.read_exact(&mut byte).unwrap();
        byte[0]
    }
}

pub fn text(text: &str) -> Vec<u8> {
    [&[0, text.len() as u8], text.as_bytes()].concat()
}
