//! Connections to RabbitMQ, for callers that block.

use std::io;
use std::sync::{Arc, LazyLock, mpsc};
use std::time::Duration;

use bfsiena_stream::{BoxError, Monitor};
use lapin::tcp::{AsyncTcpStream, RustlsConnector};
use lapin::types::ShortString;
use lapin::uri::{AMQPScheme, AMQPUri};
use lapin::{Connection, ConnectionProperties, ErrorKind};
use tokio::runtime::{Builder, Runtime};
use tokio::time::{sleep, timeout};

use super::RabbitMq;
use crate::outage::{GLANCE, GRACE, Outage};
use crate::{Tls, tls};

const CONNECT_WITHIN: Duration = Duration::from_secs(10);
/// A server that has gone silent is given up after two of these.
const HEARTBEAT_SECS: u16 = 10;

const REPLY_SUCCESS: u16 = 200;
const ACCESS_REFUSED: u16 = 403;
const NOT_FOUND: u16 = 404;
pub const PRECONDITION_FAILED: u16 = 406;
const NOT_ALLOWED: u16 = 530;

/// One for all connections. An application's own may be blocked on the pipeline, or be none.
static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(1).thread_name("rabbitmq").enable_all().build()
});

/// A server whose secrets and certificates have been read.
pub struct Server {
    runtime: &'static Runtime,
    uri: AMQPUri,
    tls: Option<RustlsConnector>,
    pub outage: Outage,
}

/// A connection, which is closed in good order when this is dropped.
pub struct Line {
    runtime: &'static Runtime,
    pub connection: Arc<Connection>,
}

/// Why a connection is of no more use.
pub struct Fault {
    pub reason: String,
    /// The server's reply code, if it gave one.
    pub code: Option<u16>,
    is_of_tls: bool,
}

impl Server {
    pub fn new(settings: &RabbitMq, monitor: Monitor) -> Result<Self, BoxError> {
        let mut uri = settings.address(&settings.url.reveal()?)?;
        if let Some((user, password)) = &settings.login {
            let login = &mut uri.authority.userinfo;
            (login.username, login.password) = (user.clone(), password.reveal()?);
        }
        uri.query.heartbeat.get_or_insert(HEARTBEAT_SECS);
        let tls = match uri.scheme {
            AMQPScheme::AMQPS => Some(tls::load(&settings.tls)?.config.into()),
            AMQPScheme::AMQP if settings.tls == Tls::default() => None,
            AMQPScheme::AMQP => {
                return Err("certificates are of no use unless the URL begins with amqps://".into());
            }
        };
        let system = format!("RabbitMQ at {}:{}", uri.authority.host, uri.authority.port);
        let runtime =
            RUNTIME.as_ref().map_err(|error| format!("cannot start a thread: {error}"))?;
        Ok(Self { runtime, uri, tls, outage: Outage::new(monitor, system) })
    }

    /// Waits for as long as it takes, unless the pipeline is stopping.
    pub fn run<T>(&self, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        let stopped = async {
            while !self.outage.monitor.is_stopping() {
                sleep(GLANCE).await;
            }
            sleep(GRACE).await;
            Err(Fault::new("it does not answer"))
        };
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                outcome = work => outcome,
                outcome = stopped => outcome,
            }
        })
    }

    /// Connects, and gets the connection ready with `prepare`.
    pub fn connect<T>(
        &self,
        prepare: impl AsyncFnOnce(Line) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let tls = self.tls.clone();
        self.run(async {
            let attempt = async {
                let connection = Connection::connector(
                    self.uri.clone(),
                    lapin::runtime::default_runtime()?,
                    async move |uri, runtime| {
                        let (host, port) = (uri.authority.host, uri.authority.port);
                        let address = runtime.to_socket_addrs((host.clone(), port));
                        let plain = AsyncTcpStream::connect(&runtime, address).await?;
                        let Some(tls) = &tls else { return Ok(plain) };
                        Ok(plain.into_rustls(tls, &host).await?)
                    },
                    ConnectionProperties::default().with_connection_name("bfsiena".into()),
                );
                let connection = Arc::new(connection.await?);
                prepare(Line { runtime: self.runtime, connection }).await
            };
            let late = |_| Err(Fault::new("it did not answer in time"));
            timeout(CONNECT_WITHIN, attempt).await.unwrap_or_else(late)
        })
    }

    /// Judges the first attempt. A server that is down may come up, but a refusal means a mistake.
    pub fn first<T>(&mut self, attempt: Result<T, Fault>) -> Result<Option<T>, BoxError> {
        match attempt {
            Ok(session) => Ok(Some(session)),
            Err(fault) if fault.is_of_tls => Err(self.fail(&fault)),
            Err(fault) if fault.is_of_starting_queue() => self.bear(&fault).map(|()| None),
            Err(
                fault @ Fault { code: Some(NOT_FOUND | PRECONDITION_FAILED | NOT_ALLOWED), .. },
            ) => Err(self.fail(&fault)),
            Err(fault) => self.bear(&fault).map(|()| None),
        }
    }

    /// Reports a fault that may pass. While a cluster restarts, even a queue can be missing.
    pub fn bear(&mut self, fault: &Fault) -> Result<(), BoxError> {
        if fault.code == Some(ACCESS_REFUSED) {
            return Err(self.fail(fault));
        }
        self.outage.note(&fault.reason);
        Ok(())
    }

    pub fn fail(&self, fault: &Fault) -> BoxError {
        format!("{}: {}", self.outage.system, fault.reason).into()
    }
}

/// The server's answer shows that it has had the last acknowledgements.
impl Drop for Line {
    fn drop(&mut self) {
        let (connection, (done, is_done)) = (self.connection.clone(), mpsc::channel::<()>());
        self.runtime.spawn(async move {
            let _ = timeout(GRACE, connection.close(REPLY_SUCCESS, "closing".into())).await;
            drop(done);
        });
        let _ = is_done.recv();
    }
}

impl Fault {
    pub fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), code: None, is_of_tls: false }
    }

    /// The code alone does not tell, since a queue whose node is still starting has the same.
    pub fn is_of_missing_queue(&self) -> bool {
        self.code == Some(NOT_FOUND) && self.reason.contains("no queue '")
    }

    fn is_of_starting_queue(&self) -> bool {
        self.reason.contains("down or inaccessible")
    }
}

impl From<lapin::Error> for Fault {
    fn from(error: lapin::Error) -> Self {
        match error.kind() {
            ErrorKind::ProtocolError(refusal) => {
                Self { code: Some(refusal.get_id()), ..Self::new(refusal.get_message().as_str()) }
            }
            ErrorKind::IOError(cause) => {
                let is_of_tls = cause.get_ref().is_some_and(|inner| inner.is::<rustls::Error>());
                Self { is_of_tls, ..Self::new(cause.to_string()) }
            }
            _ => Self::new(error.to_string()),
        }
    }
}

impl From<String> for Fault {
    fn from(reason: String) -> Self {
        Self::new(reason)
    }
}

pub fn name(text: &str) -> Result<ShortString, String> {
    ShortString::try_new(text).or(Err("a name or routing key has at most 255 bytes".into()))
}
