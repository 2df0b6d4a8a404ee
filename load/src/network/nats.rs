//! A NATS client that does no more than the protocol demands, since a slow one would flatter us.

use std::time::Duration;

use tokio::time::error::Elapsed;
use tokio::time::timeout;

use super::Error;
use super::socket::Socket;

const PATIENCE: Duration = Duration::from_secs(15);
const RETRY: Duration = Duration::from_millis(20);
const MOST_LINE_BYTES: usize = 64 << 10;
const MOST_PAYLOAD_BYTES: usize = 64 << 20;

const DIGITS: &[u8] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/// One connection to a server.
pub struct Nats {
    socket: Socket,
    /// Where it publishes.
    subjects: Vec<Subject>,
    parser: Parser,
}

struct Subject {
    name: String,
    /// The last `PUB` line and its payload's size, which is seldom another for the next.
    line: Vec<u8>,
    size_bytes: Option<usize>,
}

/// A subject that a running server's other clients are unlikely to use. The server reads a subject
/// byte by byte for each message, so that a dozen more cost it about a seventh of its speed.
pub fn private_subject() -> String {
    ['_'].into_iter().chain((0..3).map(|_| fastrand::alphanumeric())).collect()
}

/// The shortest subjects that begin with `stem`, one for each of so many parts.
pub(super) fn subjects(stem: &str, parts: usize) -> Vec<String> {
    let subject = |mut part: usize| {
        let mut name = stem.to_owned();
        while part > 0 {
            name.push(DIGITS[part % DIGITS.len()].into());
            part /= DIGITS.len();
        }
        name
    };
    (0..parts).map(subject).collect()
}

impl Nats {
    /// Connects, to publish on these subjects.
    pub async fn connect(address: &str, subjects: &[String]) -> Result<Self, Error> {
        let mut socket = Socket::connect(address).await?;
        socket.output.extend(b"CONNECT {\"verbose\":false,\"pedantic\":false,\"echo\":false}\r\n");
        let subjects = subjects.iter().cloned().map(Subject::new).collect();
        let mut nats = Self { socket, subjects, parser: Parser::default() };
        nats.ping().await?;
        Ok(nats)
    }

    /// Connects, and waits until the server has the subscription.
    pub async fn subscribe(address: &str, subject: &str) -> Result<Self, Error> {
        let mut nats = Self::connect(address, &[]).await?;
        nats.socket.output.extend(format!("SUB {subject} 1\r\n").bytes());
        nats.ping().await?;
        Ok(nats)
    }

    /// Waits until the subscriptions made at `to` are known at `from`. NATS does not say when that
    /// is, so a later one is tried until it works. Servers that link meanwhile exchange theirs in
    /// any order, hence the second pass.
    pub(super) async fn await_interest(from: &str, to: &str, subject: &str) -> Result<(), Error> {
        'pass: for pass in 0..2 {
            let subject = format!("{subject}.{pass}");
            let mut subscriber = Self::subscribe(to, &subject).await?;
            let mut publisher = Self::connect(from, &[subject]).await?;
            for _ in 0..PATIENCE.div_duration_f64(RETRY) as u32 {
                publisher.queue(b"");
                publisher.socket.write().await?;
                let mut has_arrived = false;
                let receiving = subscriber.receive(|_| {
                    has_arrived = true;
                    Ok(())
                });
                timeout(RETRY, receiving).await.unwrap_or(Ok(()))?;
                if has_arrived {
                    continue 'pass;
                }
            }
            return Err(Error::Server(
                "NATS",
                format!("nothing published at {from} arrives at {to}"),
            ));
        }
        Ok(())
    }

    /// The version that the server gave.
    pub fn version(&self) -> Option<&str> {
        self.parser.version.as_deref()
    }

    /// Sets where the next payloads go, and where they are to be answered, unless that is empty.
    pub fn address(&mut self, subject: &str, reply_to: &str) {
        self.subjects = vec![Subject::new(format!("{subject} {reply_to}").trim_end().into())];
    }

    /// Adds a payload for the first subject to what will be written.
    #[inline]
    pub fn queue(&mut self, payload: &[u8]) {
        self.queue_on(0, payload);
    }

    #[inline]
    pub(super) fn queue_on(&mut self, subject: usize, payload: &[u8]) {
        let subject = &mut self.subjects[subject];
        if subject.size_bytes != Some(payload.len()) {
            subject.line = format!("PUB {} {}\r\n", subject.name, payload.len()).into_bytes();
            subject.size_bytes = Some(payload.len());
        }
        self.socket.output.extend_from_slice(&subject.line);
        self.socket.output.extend_from_slice(payload);
        self.socket.output.extend_from_slice(b"\r\n");
    }

    /// Whether enough is queued for a write.
    #[inline]
    pub fn has_batch(&self) -> bool {
        self.socket.has_batch()
    }

    /// Sends what is queued.
    pub async fn write(&mut self) -> Result<(), Error> {
        self.socket.write().await
    }

    /// Waits until the server has handled everything so far.
    pub async fn ping(&mut self) -> Result<(), Error> {
        self.socket.output.extend(b"PING\r\n");
        self.socket.write().await?;
        let pongs = self.parser.pongs;
        while self.parser.pongs == pongs {
            let answer = timeout(PATIENCE, self.receive(|_| Ok(()))).await;
            answer.map_err(silent)??;
        }
        Ok(())
    }

    /// Sends what is queued, hands over `count` payloads or more, and returns how many.
    pub async fn receive_at_least(
        &mut self,
        count: usize,
        mut each: impl FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<usize, Error> {
        self.socket.write().await?;
        let mut received = 0;
        while received < count {
            let receiving = self.receive(|payload| {
                received += 1;
                each(payload)
            });
            timeout(PATIENCE, receiving).await.map_err(silent)??;
        }
        Ok(received)
    }

    /// Reads once, and hands over each payload that is then complete.
    pub async fn receive(
        &mut self,
        mut each: impl FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.receive_messages(|_, payload, _| each(payload)).await
    }

    /// The same for JetStream's messages. Those of one read are acknowledged in one write.
    pub async fn receive_and_acknowledge(
        &mut self,
        mut each: impl FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.receive_messages(|line, payload, replies| {
            each(payload)?;
            acknowledge(line, replies)
        })
        .await
    }

    async fn receive_messages(
        &mut self,
        each: impl FnMut(&[u8], &[u8], &mut Vec<u8>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.socket.read().await?;
        let parsed = self.parser.parse(&self.socket.input, &mut self.socket.output, each)?;
        self.socket.input.drain(..parsed);
        self.socket.write().await
    }
}

impl Subject {
    fn new(name: String) -> Self {
        Self { name, line: Vec::new(), size_bytes: None }
    }
}

#[derive(Default)]
struct Parser {
    /// The last `MSG` line and its payload's size. One comparison stands in for parsing the next.
    known: Option<(Vec<u8>, usize)>,
    pongs: u64,
    version: Option<String>,
}

impl Parser {
    /// Gives `each` a message's line, its payload and the replies. Returns how much of `input` it
    /// has used.
    fn parse(
        &mut self,
        input: &[u8],
        replies: &mut Vec<u8>,
        mut each: impl FnMut(&[u8], &[u8], &mut Vec<u8>) -> Result<(), Error>,
    ) -> Result<usize, Error> {
        let mut rest = input;
        loop {
            if let Some((line, size)) = &self.known
                && let Some(body) = rest.strip_prefix(&line[..])
            {
                let Some((payload, after)) = body.split_at_checked(size + 2) else { break };
                each(line, &payload[..*size], replies)?;
                rest = after;
                continue;
            }
            let Some(end) = rest.iter().position(|&byte| byte == b'\n') else {
                if rest.len() > MOST_LINE_BYTES {
                    return Err(unexpected(rest));
                }
                break;
            };
            let (line, after) = rest.split_at(end + 1);
            if line.starts_with(b"MSG ") {
                let size = payload_size(line).ok_or_else(|| unexpected(line))?;
                self.known = Some((line.to_vec(), size));
                continue;
            }
            match line.trim_ascii_end() {
                b"PING" => replies.extend(b"PONG\r\n"),
                b"PONG" => self.pongs += 1,
                other if other.starts_with(b"INFO ") => {
                    self.version = version(&other[b"INFO ".len()..]).or(self.version.take());
                }
                other => return Err(unexpected(other)),
            }
            rest = after;
        }
        Ok(input.len() - rest.len())
    }
}

/// An empty reply is the shortest acknowledgement.
fn acknowledge(line: &[u8], replies: &mut Vec<u8>) -> Result<(), Error> {
    let reply_to = line.rsplit(|&byte| byte == b' ').nth(1);
    let reply_to = reply_to.filter(|subject| subject.starts_with(b"$JS.ACK."));
    for part in [b"PUB ", reply_to.ok_or_else(|| unexpected(line))?, b" 0\r\n\r\n"] {
        replies.extend_from_slice(part);
    }
    Ok(())
}

fn version(info: &[u8]) -> Option<String> {
    let info: serde_json::Value = serde_json::from_slice(info).ok()?;
    Some(info["version"].as_str()?.into())
}

fn payload_size(line: &[u8]) -> Option<usize> {
    let digits = line.trim_ascii_end().rsplit(|&byte| byte == b' ').next()?;
    str::from_utf8(digits).ok()?.parse().ok().filter(|&size| size <= MOST_PAYLOAD_BYTES)
}

fn silent(_: Elapsed) -> Error {
    Error::Server("NATS", "the server does not answer".into())
}

fn unexpected(line: &[u8]) -> Error {
    Error::Server(
        "NATS",
        format!("the server said {:?}", String::from_utf8_lossy(&line[..line.len().min(80)])),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subjects_are_distinct_and_short() {
        let all = subjects("b", 10_000);
        assert_eq!(all[0], "b");
        assert!(all.iter().all(|subject| subject.len() <= 4));
        assert_eq!(all.iter().collect::<std::collections::HashSet<_>>().len(), 10_000);
    }

    #[test]
    fn only_a_message_of_jetstream_is_acknowledged() {
        let mut replies = Vec::new();
        acknowledge(b"MSG b 1 $JS.ACK.s.c.1.2 100\r\n", &mut replies).unwrap();
        assert!(acknowledge(b"MSG b 1 100\r\n", &mut replies).is_err());
        assert_eq!(replies, b"PUB $JS.ACK.s.c.1.2 0\r\n\r\n");
    }

    #[test]
    fn input_may_be_split_anywhere() {
        let input =
            b"INFO {}\r\nMSG b 1 2\r\n\r\n\r\nPING\r\nMSG b 1 2\r\nab\r\nMSG b 1 1\r\nc\r\n";
        for split in 0..input.len() {
            let (mut parser, mut replies, mut payloads) = (Parser::default(), vec![], vec![]);
            let mut used = 0;
            for end in [split, input.len()] {
                let keep = |_: &[u8], payload: &[u8], _: &mut Vec<u8>| {
                    payloads.push(payload.to_vec());
                    Ok(())
                };
                used += parser.parse(&input[used..end], &mut replies, keep).unwrap();
            }
            assert_eq!(payloads, [&b"\r\n"[..], b"ab", b"c"]);
            assert_eq!((used, &replies[..]), (input.len(), &b"PONG\r\n"[..]));
        }
    }
}
