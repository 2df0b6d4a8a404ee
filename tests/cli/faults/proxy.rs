//! A loopback link that can go silent.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

pub struct Proxy {
    pub url: String,
    is_silent: Arc<AtomicBool>,
}

impl Proxy {
    /// Forwards each connection to `url`, for the rest of the test run.
    pub fn to(url: &str) -> Self {
        let target = url.trim_start_matches("tcp://").to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = listener.local_addr().unwrap().to_string();
        let is_silent = Arc::new(AtomicBool::new(false));
        let shared = is_silent.clone();
        thread::spawn(move || {
            for near in listener.incoming().map_while(Result::ok) {
                let Ok(far) = TcpStream::connect(&target) else { continue };
                let (near, far) = (Arc::new(near), Arc::new(far));
                for (from, to) in [(near.clone(), far.clone()), (far, near)] {
                    let is_silent = shared.clone();
                    thread::spawn(move || forward(&from, &to, &is_silent));
                }
            }
        });
        Self { url, is_silent }
    }

    /// From now on nothing gets through, not even that a connection was closed.
    pub fn silence(&self) {
        self.is_silent.store(true, SeqCst);
    }

    pub fn restore(&self) {
        self.is_silent.store(false, SeqCst);
    }
}

fn forward(mut from: &TcpStream, mut to: &TcpStream, is_silent: &AtomicBool) {
    let mut buffer = vec![0; 64 << 10];
    // TCP never delivers a stream with a hole in it, so one that has lost bytes stays silent.
    let mut has_lost = false;
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        has_lost |= is_silent.load(SeqCst);
        if !has_lost && to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    if !is_silent.load(SeqCst) {
        let _ = to.shutdown(Shutdown::Both);
    }
}
