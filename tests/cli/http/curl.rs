//! Requests by curl, and what they are answered with.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::network::Broker;
use crate::running::Running;

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    headers: Value,
    pub body: String,
}

fn command(broker: &Broker, path: &str, args: &[&str]) -> Command {
    let mut curl = Command::new("curl");
    curl.args(["-q", "-sS", "--noproxy", "*", "--max-time", "60"]).args(args);
    curl.arg(broker.gateway("http") + path);
    curl.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    curl
}

pub fn ask(broker: &Broker, path: &str, args: &[&str]) -> Answer {
    run(command(broker, path, args), b"")
}

/// Posts to `/v1/events`, with the content type that curl chooses unless `args` name one.
pub fn post(broker: &Broker, query: &str, args: &[&str], body: impl AsRef<[u8]>) -> Answer {
    post_to(broker, &format!("/v1/events{query}"), args, body)
}

pub fn post_to(broker: &Broker, path: &str, args: &[&str], body: impl AsRef<[u8]>) -> Answer {
    let args = [args, &["--data-binary", "@-"]].concat();
    run(command(broker, path, &args), body.as_ref())
}

fn run(mut curl: Command, stdin: &[u8]) -> Answer {
    let mut child = curl.args(["-w", "%{stderr}%{http_code} %{header_json}"]).spawn().unwrap();
    child.stdin.take().unwrap().write_all(stdin).unwrap();
    let output = child.wait_with_output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{said}");
    let (status, headers) = said.split_once(' ').unwrap();
    Answer {
        status: status.parse().unwrap(),
        headers: serde_json::from_str(headers).unwrap(),
        body: String::from_utf8(output.stdout).unwrap(),
    }
}

/// Subscribes, and waits for the headers. Nobody reads its stdout yet.
pub fn follow_unread(broker: &Broker, query: &str, args: &[&str]) -> Running {
    let args = [args, &["-N", "-v"]].concat();
    let curl = Running::start_unread(&mut command(broker, &format!("/v1/events?{query}"), &args));
    assert!(curl.said("< HTTP/1.1").contains("200"));
    curl
}

pub fn follow(broker: &Broker, query: &str, args: &[&str]) -> Running {
    let mut curl = follow_unread(broker, query, args);
    curl.read_stdout();
    curl
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers[name][0].as_str()
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }

    #[track_caller]
    pub fn no_content(&self) {
        assert_eq!((self.status, &*self.body), (204, ""));
    }

    /// Checks that it is this error, in the form that all have, and returns it.
    #[track_caller]
    pub fn error(&self, status: u16, code: &str) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        assert_eq!(self.header("content-type"), Some("application/json"));
        assert_eq!(self.header("x-content-type-options"), Some("nosniff"));
        let error = serde_json::from_str::<Value>(&self.body).unwrap()["error"].take();
        assert!(error["code"] == code && error["message"].is_string(), "{error}");
        error
    }
}
