//! The HTTP gateway, with curl and a WebSocket client.

mod console;
mod curl;
mod exporting;
mod guarding;
mod ids;
#[cfg(feature = "import")]
mod importing;
mod jobs;
mod positions;
mod publishing;
mod querying;
mod routes;
mod sets;
mod sockets;
mod streaming;

use tempfile::NamedTempFile;

use crate::network::Broker;

const HTTP: [&str; 2] = ["--http", "127.0.0.1:0"];

const USERS: &str = r#"
[[user]]
name = "admin"
token = "the-token-of-the-admin"
status = true
deploy = true

[[user]]
name = "slow"
token = "the-token-of-the-slow-one"
limits = { rate = 1 }
"#;

const ANN: &str = r#"
[[user]]
name = "ann"
token = "the-token-of-ann-alone"
publish = "tenant = 'a'"
receive = "tenant = 'a'"
"#;

const AS_ADMIN: [&str; 2] = ["--oauth2-bearer", "the-token-of-the-admin"];
const AS_ANN: [&str; 2] = ["--oauth2-bearer", "the-token-of-ann-alone"];

fn start(options: &[&str]) -> Broker {
    Broker::start("a", &[&HTTP, options].concat())
}

fn start_with(config: &str) -> (Broker, NamedTempFile) {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, config).unwrap();
    (start(&["--config", file.path().to_str().unwrap()]), file)
}
