//! The in-process counterpart of a listening socket.

use std::hash::{Hash, Hasher};
use std::io::{self, ErrorKind};
use std::sync::Arc;

use tokio::sync::{Mutex, mpsc};

use crate::stream::{Stream, pair};

/// Connections that have not been accepted yet; further ones wait.
const BACKLOG: usize = 128;

/// The way to a listener in this process.
#[derive(Clone, Debug)]
pub struct Door(Arc<mpsc::Sender<Stream>>);

#[derive(Debug)]
pub(crate) struct Arrivals(Mutex<mpsc::Receiver<Stream>>);

pub(crate) fn door() -> (Door, Arrivals) {
    let (sender, receiver) = mpsc::channel(BACKLOG);
    (Door(Arc::new(sender)), Arrivals(Mutex::new(receiver)))
}

impl Door {
    pub(crate) async fn enter(&self) -> io::Result<Stream> {
        let (near, far) = pair();
        self.0.send(far).await.map_err(|_| ErrorKind::ConnectionRefused)?;
        Ok(near)
    }
}

impl Arrivals {
    pub(crate) async fn next(&self) -> io::Result<Stream> {
        self.0.lock().await.recv().await.ok_or(ErrorKind::NotConnected.into())
    }
}

impl PartialEq for Door {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Door {}

impl Hash for Door {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}
