//! The MQTT gateway, as real clients see it.

mod backlogs;
mod device;
mod mosquitto;
mod paho;
mod resuming;

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::network::Broker;
use crate::process::{bfsiena, run};

/// Certificates, data folders, and a config with anonymous clients and `ann`, whose password is
/// `right`.
struct Site(TempDir);

impl Site {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        assert_eq!(run(&folder, &["cert"], "").status, 0);
        let hash = run(&folder, &["password"], "right").stdout;
        let user = format!("[[user]]\nname = 'ann'\npassword = '{}'\n", hash.trim());
        let anonymous = "publish = 'TRUE', receive = 'TRUE', status = true, hold = true";
        let settings = format!("allow-anonymous = true\nanonymous = {{ {anonymous} }}\n{user}");
        fs::write(folder.path().join("broker.toml"), settings).unwrap();
        Self(folder)
    }

    /// Starts a broker with MQTT over TCP and TLS. It keeps its data under its name.
    fn broker(&self, name: &str, options: &[&str]) -> Broker {
        let fixed = "--listen 127.0.0.1:0 --config broker.toml --peer-token between-the-brokers \
                     --mqtt 127.0.0.1:0 --mqtt tls://127.0.0.1:0 \
                     --cert certs/localhost.pem --key-file certs/localhost.key";
        let mut command = bfsiena(&["broker", "--name", name, "--data", name]);
        Broker::spawn(command.args(fixed.split(' ')).args(options).current_dir(&self.0))
    }

    /// Two linked brokers.
    fn pair(&self) -> [Broker; 2] {
        let a = self.broker("a", &[]);
        let b = self.broker("b", &["--peer", &a.url]);
        a.wait_for_brokers(2);
        b.wait_for_brokers(2);
        [a, b]
    }

    fn ca(&self) -> PathBuf {
        self.0.path().join("certs/ca.pem")
    }
}

/// The port of the listener for `scheme`, which is `mqtt` or `mqtts`.
fn port(broker: &Broker, scheme: &str) -> String {
    broker.process.said(&format!("mqtt: {scheme}://")).rsplit(':').next().unwrap().into()
}
