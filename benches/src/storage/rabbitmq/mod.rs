//! A RabbitMQ server with one stream, written by its stream protocol and searched over AMQP 1.0.

mod amqp;
mod loader;
mod reader;

use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use tempfile::TempDir;

pub use self::reader::Search;
use super::tape::Tape;
use bfsiena_load::network::{Error, Process};

const STREAM: &str = "trades";
/// SASL PLAIN for the account that a new server has, for loopback only.
const GUEST: &[u8] = b"\0guest\0guest";
/// A search is silent from one match to the next.
const PATIENCE: Duration = Duration::from_secs(120);
const MOST_FRAME_BYTES: usize = 1 << 20;

/// It has ports, a port mapper, folders and a cookie of its own, and ends when this is dropped.
pub struct RabbitMq {
    pub version: String,
    amqp_port: u16,
    stream_port: u16,
    _processes: [Process; 2],
    _home: TempDir,
}

impl RabbitMq {
    /// Starts the one whose conda-forge prefix `BFSIENA_RABBITMQ` names.
    pub fn start() -> Result<Self, Error> {
        let (prefix, home) = (prefix()?, TempDir::new()?);
        let [amqp_port, stream_port, mapper_port, node_port] = free_ports()?;
        let settings = format!(
            "listeners.tcp.1 = 127.0.0.1:{amqp_port}\n\
             stream.listeners.tcp.1 = 127.0.0.1:{stream_port}\n\
             distribution.listener.interface = 127.0.0.1\n\
             log.file = false\nlog.console = true\nlog.console.stdio = stderr\n\
             log.console.use_colors = off\n"
        );
        fs::write(home.path().join("rabbitmq.conf"), settings)?;
        fs::write(home.path().join("plugins"), "[rabbitmq_stream].")?;
        let command = |program| command(&prefix, program, home.path(), mapper_port);
        let mapper = Process::start(command("bin/epmd").arg("-d"))?;
        mapper.word_after("epmd running - ")?;
        let mut server = command(SERVER);
        server.env("RABBITMQ_DIST_PORT", node_port.to_string());
        // With this the script becomes the server, so that there is one process to end.
        let server = Process::start(server.env("RABBITMQ_ALLOW_INPUT", "1").arg("-noinput"))?;
        let version = server.word_after("Starting RabbitMQ ")?;
        server.word_after("Server startup complete; ")?;
        Ok(Self { version, amqp_port, stream_port, _processes: [server, mapper], _home: home })
    }

    /// Makes the stream, and waits until all of the tape is confirmed.
    pub fn load(&self, tape: Tape) -> Result<(), Error> {
        loader::load(Connection::open(self.stream_port)?, tape)
    }

    /// The time to read from the search's first event to the tape's last.
    pub fn search(&self, tape: Tape, search: Search) -> Result<Duration, Error> {
        reader::search(Connection::open(self.amqp_port)?, tape, search)
    }
}

const SERVER: &str = "lib/rabbitmq/sbin/rabbitmq-server";

fn prefix() -> Result<PathBuf, Error> {
    let prefix = env::var_os("BFSIENA_RABBITMQ").and_then(|path| fs::canonicalize(path).ok());
    prefix.filter(|prefix| prefix.join(SERVER).exists()).ok_or_else(|| {
        Error::Setup(
            "this needs RabbitMQ 4.2: run `micromamba create -y -p DIR -c conda-forge \
             rabbitmq-server=4.2`, and set BFSIENA_RABBITMQ to DIR"
                .into(),
        )
    })
}

/// No setting of the user's reaches it, so it cannot touch a server that is in real use.
fn command(prefix: &Path, program: &str, home: &Path, mapper_port: u16) -> Command {
    let mut command = Command::new(prefix.join(program));
    command.env_clear().current_dir(home).env("HOME", home).env("LANG", "C.UTF-8");
    command.env("PATH", format!("{}:/usr/bin:/bin", prefix.join("bin").display()));
    command.env("ERL_EPMD_PORT", mapper_port.to_string()).envs([
        ("ERL_EPMD_ADDRESS", "127.0.0.1"),
        // These also bind the short-lived nodes that the server starts.
        ("ERL_AFLAGS", "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"),
        ("RABBITMQ_NODENAME", "bench@localhost"),
    ]);
    for (variable, name) in [
        ("RABBITMQ_CONF_ENV_FILE", "rabbitmq-env.conf"),
        ("RABBITMQ_CONFIG_FILE", "rabbitmq.conf"),
        ("RABBITMQ_CONFIG_FILES", "conf.d"),
        ("RABBITMQ_ADVANCED_CONFIG_FILE", "advanced.config"),
        ("RABBITMQ_ENABLED_PLUGINS_FILE", "plugins"),
        ("RABBITMQ_MNESIA_BASE", "data"),
        ("RABBITMQ_LOG_BASE", "log"),
    ] {
        command.env(variable, home.join(name));
    }
    command
}

/// RabbitMQ cannot pick its own. All are held at once, so that they differ.
fn free_ports<const N: usize>() -> io::Result<[u16; N]> {
    let (mut ports, mut held) = ([0; N], Vec::new());
    for port in &mut ports {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        *port = listener.local_addr()?.port();
        held.push(listener);
    }
    Ok(ports)
}

/// In both protocols a frame starts with its size, in four bytes.
struct Connection(BufReader<TcpStream>);

impl Connection {
    fn open(port: u16) -> io::Result<Self> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(Self(BufReader::new(stream)))
    }

    fn write(&mut self, parts: &[&[u8]]) -> io::Result<()> {
        self.0.get_mut().write_all(&parts.concat())
    }

    fn read_size(&mut self) -> Result<usize, Error> {
        let mut size = [0; 4];
        self.0.read_exact(&mut size).map_err(broken)?;
        Ok(u32::from_be_bytes(size) as usize)
    }

    fn read(&mut self, size: usize) -> Result<Vec<u8>, Error> {
        if size > MOST_FRAME_BYTES {
            return Err(Error::Server(
                "RabbitMQ",
                format!("the server sent a frame of {size} bytes"),
            ));
        }
        let mut bytes = vec![0; size];
        self.0.read_exact(&mut bytes).map_err(broken)?;
        Ok(bytes)
    }
}

fn broken(error: io::Error) -> Error {
    Error::Server("RabbitMQ", format!("the server does not answer: {error}"))
}

fn unexpected(frame: &[u8]) -> Error {
    Error::Server(
        "RabbitMQ",
        format!("the server said {}", frame[..frame.len().min(300)].escape_ascii()),
    )
}
