//! MQTT servers on loopback, each a process.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::process::Command;

use bfsiena_load::network::{Error, Process};
use tempfile::TempDir;

use crate::rivals;

/// Ends when it is dropped.
pub struct Server {
    pub mqtt: SocketAddr,
    /// Every address that it listens on, for whatever protocol.
    pub doors: Vec<SocketAddr>,
    _process: Process,
    _folder: TempDir,
}

/// A user whose rate is limited, on a broker that also admits anonymous clients.
pub struct LimitedUser {
    pub name: &'static str,
    pub password: String,
    /// Events a second.
    pub rate: u32,
}

impl Server {
    /// Our broker with the default settings, but for `user`.
    pub fn bfsiena(program: &Path, user: Option<&LimitedUser>) -> Result<Self, Error> {
        let (folder, mut command) = (TempDir::new()?, Command::new(program));
        command.args(["broker", "--name", "b1", "--listen", "127.0.0.1:0"]);
        command.args(["--mqtt", "127.0.0.1:0"]);
        if let Some(LimitedUser { name, password, rate }) = user {
            let (file, hash) =
                (folder.path().join("broker.toml"), hash(program, password, folder.path())?);
            let user =
                format!("name = {name:?}\npassword = {hash:?}\nlimits = {{ rate = {rate} }}");
            let anonymous = "publish = 'TRUE', receive = 'TRUE', status = true, hold = true";
            let open = format!("allow-anonymous = true\nanonymous = {{ {anonymous} }}");
            fs::write(&file, format!("{open}\n\n[[user]]\n{user}\n"))?;
            command.arg("--config").arg(file);
        }
        let process = Process::start(&mut command)?;
        let mqtt = address(&process.word_after("mqtt: ")?)?;
        let native = address(&process.word_after("ready: b1 listens on ")?)?;
        Ok(Self { mqtt, doors: vec![mqtt, native], _process: process, _folder: folder })
    }

    /// Mosquitto with limits that no window here reaches, so that it neither drops nor waits.
    pub fn mosquitto() -> Result<Self, Error> {
        // It cannot pick a port itself.
        let mqtt = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let settings = format!(
            "listener {} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\n\
             max_inflight_messages 65535\nmax_queued_messages 1000000\n\
             persistence false\nlog_dest stderr\n",
            mqtt.port()
        );
        let folder = TempDir::new()?;
        let file = folder.path().join("mosquitto.conf");
        fs::write(&file, settings)?;
        let process = Process::start(rivals::command("mosquitto").arg("-c").arg(file))?;
        // It names its version when it starts, and again when it listens.
        process.word_after("mosquitto version ")?;
        process.word_after("mosquitto version ")?;
        Ok(Self { mqtt, doors: vec![mqtt], _process: process, _folder: folder })
    }

    /// Such as `Mosquitto 2.0.11`.
    pub fn mosquitto_version() -> Result<String, Error> {
        let missing = |error| Error::Setup(format!("cannot start mosquitto: {error}"));
        let help = rivals::command("mosquitto").arg("--help").output().map_err(missing)?.stdout;
        let help = String::from_utf8_lossy(&help);
        Ok(help.lines().next().unwrap_or("Mosquitto").replace("mosquitto version", "Mosquitto"))
    }
}

fn hash(program: &Path, password: &str, folder: &Path) -> Result<String, Error> {
    let file = folder.join("password");
    fs::write(&file, password)?;
    let output = Command::new(program).arg("password").stdin(File::open(file)?).output()?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(Error::Setup(format!("cannot hash a password: {}", said.trim())));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

pub fn address(url: &str) -> Result<SocketAddr, Error> {
    let address = url.split_once("://").map_or(url, |(_, address)| address);
    address
        .parse()
        .map_err(|_| Error::Setup(format!("the broker listens on {url}, which is no address")))
}
