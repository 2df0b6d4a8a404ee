//! How the client commands reach a broker.

use bfsiena_client::{Address, AddressError, Client, Connect, ConnectionState, Error, Tls};

use crate::exit::Stopped;
use crate::stderr;
use crate::tls::TlsArgs;

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct ConnectArgs {
    /// [tls://|quic://]HOST:PORT or unix:///PATH; several, separated by commas, for failover
    #[arg(short, long = "broker", value_name = "URL", env = "BFSIENA_BROKER")]
    #[arg(default_value = "127.0.0.1:4050", value_delimiter = ',', value_parser = parse_address)]
    brokers: Vec<Address>,

    /// What brokers call this client in their logs and status [default: bfsiena-PID]
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: Option<String>,

    #[command(flatten)]
    tls: TlsArgs,
}

impl ConnectArgs {
    /// A client with these options, to which a command may add its own.
    pub fn client(&self) -> Connect {
        let connect = Client::connect(self.brokers.clone()).tls(self.tls.over(Tls::default()));
        match &self.name {
            Some(name) => connect.name(name),
            None => connect,
        }
    }
}

/// Says on stderr that the connection was lost, or is back.
pub fn report(state: &ConnectionState) {
    match state {
        ConnectionState::Connected { broker, .. } => {
            stderr::line(format_args!("reconnected to {broker}"));
        }
        ConnectionState::Reconnecting { reason, .. } => {
            stderr::line(format_args!("connection lost, trying again: {reason}"));
        }
        _ => {}
    }
}

impl From<Error> for Stopped {
    fn from(error: Error) -> Self {
        match error {
            Error::Address(_) | Error::Tls(_) | Error::Filter(_) => Self::usage(error),
            // A broker is running, so the hint would mislead.
            Error::Connect { ref reason, .. }
                if reason.contains("certificate") || reason.contains("TLS") =>
            {
                Self::failed(error)
            }
            Error::Connect { .. } => Self::failed(format_args!(
                "{error}\nhint: start a broker with `bfsiena broker`, or name one with -b"
            )),
            _ => Self::failed(error),
        }
    }
}

fn parse_address(arg: &str) -> Result<Address, AddressError> {
    arg.trim().parse()
}
