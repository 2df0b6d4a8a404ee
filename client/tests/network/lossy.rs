//! A UDP proxy on loopback, for one client, that spoils what the broker sends.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use bfsiena_client::Address;
use tokio::net::UdpSocket;
use tokio::task::JoinHandle;

pub struct Lossy {
    pub address: Address,
    percent: Arc<AtomicU8>,
    task: JoinHandle<()>,
}

impl Lossy {
    pub async fn before(broker: &Address) -> Self {
        let front = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let back = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        back.connect(("127.0.0.1", broker.port().unwrap())).await.unwrap();
        let address = format!("quic://{}", front.local_addr().unwrap()).parse().unwrap();
        let percent = Arc::<AtomicU8>::default();
        Self { address, task: tokio::spawn(relay(front, back, percent.clone())), percent }
    }

    /// Loses this share of the packets that are large enough to hold a padded event, and lets the
    /// next packet overtake as many of the others.
    pub fn spoil(&self, percent: u8) {
        self.percent.store(percent, Relaxed);
    }
}

impl Drop for Lossy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn relay(front: UdpSocket, back: UdpSocket, percent: Arc<AtomicU8>) {
    let (mut up, mut down, mut rng) = ([0; 2048], [0; 2048], fastrand::Rng::with_seed(1));
    let (_, client) = front.peek_from(&mut up).await.unwrap();
    let mut overtaken = None;
    loop {
        tokio::select! {
            Ok(len) = front.recv(&mut up) => drop(back.send(&up[..len]).await),
            Ok(len) = back.recv(&mut down) => {
                let mut is_hit = || len > 500 && rng.u8(..100) < percent.load(Relaxed);
                if is_hit() {
                    continue;
                }
                let packet = down[..len].to_vec();
                let due = if is_hit() { [overtaken.replace(packet), None] } else { [Some(packet), overtaken.take()] };
                for packet in due.into_iter().flatten() {
                    let _ = front.send_to(&packet, client).await;
                }
            }
        }
    }
}
