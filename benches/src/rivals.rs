//! Starts the servers that ours are compared with.

use std::process::Command;
use std::{env, fs};

use bfsiena_load::network::{Chain, Endpoint, Error, Process};
use tempfile::TempDir;

/// Debian installs servers here, outside an ordinary user's path.
const DEBIAN_SERVERS: &str = "/usr/sbin";

/// The server of this name in `PATH`, or else Debian's.
pub fn command(name: &str) -> Command {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain([DEBIAN_SERVERS.into()]);
    let found = folders.map(|folder| folder.join(name)).find(|file| file.is_file());
    Command::new(found.unwrap_or_else(|| name.into()))
}

/// Such as `NATS 2.15.1`.
pub fn nats_name() -> Result<String, Error> {
    let missing = |error| Error::Setup(format!("cannot start nats-server: {error}"));
    let output = command("nats-server").arg("--version").output().map_err(missing)?;
    let said = String::from_utf8_lossy(&output.stdout);
    Ok(format!("NATS {}", said.trim().trim_start_matches("nats-server: v")))
}

/// Starts `nats-server` alone, or as a hub with a leaf node at either end.
pub fn nats(servers: usize) -> Result<Chain, Error> {
    let folder = TempDir::new()?;
    if servers == 1 {
        return chain_of(vec![start_nats(&folder, "alone", "")?], folder);
    }
    if servers != 3 {
        return Err(Error::Unsuitable("a chain of NATS has one server or three".into()));
    }
    let hub = start_nats(&folder, "hub", "leafnodes { host: 127.0.0.1, port: -1 }")?;
    let url = hub.word_after("Listening for leafnode connections on ")?;
    let remote = format!("leafnodes {{ remotes: [{{ url: \"nats-leaf://{url}\" }}] }}");
    let first = start_nats(&folder, "first", &remote)?;
    let last = start_nats(&folder, "last", &remote)?;
    chain_of(vec![first, hub, last], folder)
}

/// Starts `nats-server` alone, with JetStream in a temporary folder.
pub fn jetstream() -> Result<Chain, Error> {
    let folder = TempDir::new()?;
    let settings = format!("jetstream {{ store_dir: {:?} }}", folder.path());
    chain_of(vec![start_nats(&folder, "alone", &settings)?], folder)
}

/// Starts [relays](crate::relay), which serve one publisher and one subscriber.
pub fn relays(count: usize) -> Result<Chain, Error> {
    let mut hops = Vec::new();
    let mut next = None;
    for _ in 0..count {
        let process = Process::start(Command::new(env::current_exe()?).arg("relay").args(&next))?;
        let address = process.word_after(" listens on ")?;
        hops.insert(0, (process, Endpoint::Relay(address.clone())));
        next = Some(address);
    }
    Ok(Chain::of_others(hops, TempDir::new()?))
}

/// Its limits stay at their defaults, which the rig's window keeps well clear of.
fn start_nats(folder: &TempDir, name: &str, settings: &str) -> Result<Process, Error> {
    let file = folder.path().join(name);
    fs::write(&file, format!("host: 127.0.0.1\nport: -1\n{settings}\n"))?;
    Process::start(command("nats-server").arg("--config").arg(file))
}

fn chain_of(servers: Vec<Process>, folder: TempDir) -> Result<Chain, Error> {
    let mut hops = Vec::new();
    for server in servers {
        let address = server.word_after("Listening for client connections on ")?;
        hops.push((server, Endpoint::Nats(address)));
    }
    Ok(Chain::of_others(hops, folder))
}
