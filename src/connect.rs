//! How the client commands reach a broker.

use bfsiena_client::{Address, AddressError, Client, Connect, ConnectionState, Error};

use crate::exit::Stopped;
use crate::stderr;

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct ConnectArgs {
    /// HOST:PORT, tcp://HOST:PORT or unix:///PATH; several, separated by commas, for failover
    #[arg(short, long = "broker", value_name = "URL", env = "BFSIENA_BROKER")]
    #[arg(default_value = "127.0.0.1:4050", value_delimiter = ',', value_parser = parse_address)]
    brokers: Vec<Address>,

    /// What brokers call this client in their logs and status [default: bfsiena-PID]
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: Option<String>,
}

impl ConnectArgs {
    /// A client with these options, to which a command may add its own.
    pub fn client(&self) -> Connect {
        let connect = Client::connect(self.brokers.clone());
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
            Error::Address(_) | Error::Filter(_) => Self::usage(error),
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
