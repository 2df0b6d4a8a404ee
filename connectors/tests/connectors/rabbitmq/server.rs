//! A RabbitMQ on loopback with ports, a port mapper, folders and a cookie of its own.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use bfsiena_client::Tls;
use bfsiena_transport::authority::issue_for_loopback;
use tempfile::TempDir;

use crate::ports::ReservedPort;

pub const USER: &str = "shop";
pub const PASSWORD: &str = "hunter2";
const START_WITHIN: Duration = Duration::from_mins(3);

pub struct Server {
    pub port: u16,
    /// There it demands a certificate too.
    pub tls_port: u16,
    pub client_tls: Tls,
    /// That of the mapper, and that of the node.
    erlang_ports: [u16; 2],
    script: PathBuf,
    erlang: PathBuf,
    node: Option<Process>,
    mapper: Option<Process>,
    home: TempDir,
    _reserved_ports: [ReservedPort; 4],
}

struct Process(Child);

impl Server {
    /// From the prefix in `BFSIENA_RABBITMQ`.
    pub fn of_conda_forge() -> Self {
        Self::start("BFSIENA_RABBITMQ", "lib/rabbitmq/sbin", "4.2.")
    }

    /// From the packages that are unpacked in `BFSIENA_RABBITMQ_DEBIAN`.
    pub fn of_debian() -> Self {
        Self::start("BFSIENA_RABBITMQ_DEBIAN", "usr/lib/rabbitmq/bin", "")
    }

    fn start(variable: &str, scripts: &str, version: &str) -> Self {
        let prefix = PathBuf::from(env::var_os(variable).expect(variable));
        let script = prefix.join(scripts).join("rabbitmq-server");
        let erlang = prefix.join(scripts).join("../../erlang").canonicalize().unwrap();
        let home = TempDir::new().unwrap();
        let (Tls { ca, cert, key_file, .. }, client_tls) = issue_for_loopback(home.path()).unwrap();
        let [ca, cert, key] = [ca, cert, key_file].map(|path| path.unwrap().display().to_string());
        let reserved = [(); 4].map(|()| ReservedPort::new());
        let [port, tls_port, erlang_ports @ ..] = reserved.each_ref().map(ReservedPort::number);
        let settings = format!(
            "listeners.tcp.1 = 127.0.0.1:{port}\nlisteners.ssl.1 = 127.0.0.1:{tls_port}\n\
             ssl_options.cacertfile = {ca}\nssl_options.certfile = {cert}\n\
             ssl_options.keyfile = {key}\nssl_options.verify = verify_peer\n\
             ssl_options.fail_if_no_peer_cert = true\n\
             default_user = {USER}\ndefault_pass = {PASSWORD}\n\
             distribution.listener.interface = 127.0.0.1\nlog.file = false\nlog.console = true\n"
        );
        fs::write(home.path().join("rabbitmq.conf"), settings).unwrap();
        fs::write(home.path().join("plugins"), "[].").unwrap();
        let mut server = Self {
            port,
            tls_port,
            client_tls,
            erlang_ports,
            script,
            erlang,
            node: None,
            mapper: None,
            home,
            _reserved_ports: reserved,
        };
        let epmd = server.erlang.join("bin/epmd");
        server.mapper = Some(server.launch(server.command(&epmd).arg("-d"), "epmd running").0);
        let log = server.restart();
        assert!(log.contains(&format!("Starting RabbitMQ {version}")), "{log}");
        server
    }

    /// By SIGKILL.
    pub fn kill(&mut self) {
        self.node = None;
    }

    /// By SIGTERM. A kill can leave a young stream or quorum queue broken for good.
    pub fn shut_down(&mut self) {
        let mut node = self.node.take().unwrap();
        let signal = format!("kill -TERM {}", node.0.id());
        assert!(Command::new("sh").args(["-c", &signal]).status().unwrap().success());
        node.0.wait().unwrap();
    }

    /// Starts it on the data that it has, and returns its log.
    pub fn restart(&mut self) -> String {
        self.kill();
        let mut command = self.command(&self.script);
        // With this the script becomes the server, so that there is one process to end.
        command.env("RABBITMQ_ALLOW_INPUT", "1").arg("-noinput");
        let (node, log) = self.launch(&mut command, "Server startup complete");
        self.node = Some(node);
        log
    }

    /// A file with the password.
    pub fn password_file(&self) -> PathBuf {
        let path = self.home.path().join("password");
        fs::write(&path, format!("{PASSWORD}\n")).unwrap();
        path
    }

    /// No setting of the user's reaches it, so it cannot touch a server that is in real use.
    fn command(&self, program: &Path) -> Command {
        let (mut command, home) = (Command::new(program), self.home.path());
        command.env_clear().current_dir(home).env("HOME", home).env("LANG", "C.UTF-8");
        command.env("PATH", format!("{}/bin:/usr/bin:/bin", self.erlang.display()));
        command.env("ERL_ROOTDIR", &self.erlang);
        command.env("ERL_EPMD_PORT", self.erlang_ports[0].to_string());
        command.env("RABBITMQ_DIST_PORT", self.erlang_ports[1].to_string()).envs([
            ("ERL_EPMD_ADDRESS", "127.0.0.1"),
            // These also bind the short-lived nodes that the server starts.
            ("ERL_AFLAGS", "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"),
            ("RABBITMQ_NODENAME", "test@localhost"),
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

    /// Waits until the program has said `ready`, and returns all that it has said.
    fn launch(&self, command: &mut Command, ready: &str) -> (Process, String) {
        let (file, path) = tempfile::NamedTempFile::new_in(&self.home).unwrap().keep().unwrap();
        command.stdin(Stdio::null()).stdout(File::try_clone(&file).unwrap()).stderr(file);
        let (mut process, start) = (Process(command.spawn().unwrap()), Instant::now());
        loop {
            let log = String::from_utf8_lossy(&fs::read(&path).unwrap()).into_owned();
            if log.contains(ready) {
                return (process, log);
            }
            let is_running = process.0.try_wait().unwrap().is_none();
            assert!(is_running && start.elapsed() < START_WITHIN, "it did not start:\n{log}");
            thread::sleep(Duration::from_millis(50));
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
