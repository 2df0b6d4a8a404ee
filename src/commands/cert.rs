//! `bfsiena cert`: a private CA, and certificates signed by it.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use bfsiena_server::units::parse_duration;
use bfsiena_transport::authority::{self, CA_LIFETIME, Holder};

use crate::exit::{Finished, Outcome, Stopped};
use crate::stderr;

const EXAMPLES: &str = "Examples:
  bfsiena cert
  bfsiena cert --host a.example.org,10.0.0.1 --host b.example.org --client alice
  bfsiena cert --dir /etc/bfsiena --client bob --valid-for 90d

Without --host or --client it makes localhost.pem, for localhost, 127.0.0.1 and ::1, and
client.pem. The folder's CA (ca.pem, ca.key) is used if there is one, and made if not. No file is
ever overwritten. Whoever has ca.key can make certificates: brokers and clients do not need it.

Exit status: 0 done; 2 bad option, or a file is in the way or cannot be written.";

/// Make a CA and certificates for tls:// and quic://
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A broker: every name and IP address that it is dialled at, with commas; may be repeated
    #[arg(long = "host", value_name = "NAMES")]
    hosts: Vec<String>,

    /// A client, for mutual TLS; may be repeated
    #[arg(long = "client", value_name = "NAME")]
    clients: Vec<String>,

    /// Where the files go
    #[arg(long, default_value = "certs")]
    dir: PathBuf,

    /// How long the certificates last, up to the CA's 3650d
    #[arg(long, value_name = "DURATION", default_value = "730d", value_parser = parse_lifetime)]
    valid_for: Duration,
}

pub fn run(Args { hosts, clients, dir, valid_for }: Args) -> Outcome {
    let host = |names: &String| Holder::Host(names.split(',').map(|n| n.trim().into()).collect());
    let mut holders: Vec<_> =
        hosts.iter().map(host).chain(clients.into_iter().map(Holder::Client)).collect();
    if holders.is_empty() {
        holders.extend(Holder::on_loopback());
    }
    let issued =
        authority::issue(&dir, &holders, SystemTime::now() + valid_for).map_err(Stopped::usage)?;
    let (ca, age) = (issued.ca.display(), if issued.is_new_ca { "new" } else { "existing" });
    stderr::line(format_args!("{age} CA: --ca {ca}"));
    for (holder, tls) in holders.iter().zip(issued.holders) {
        let holder = match holder {
            Holder::Host(names) => format!("broker at {}", names.join(", ")),
            Holder::Client(name) => format!("client `{name}`"),
        };
        let [cert, key] = [tls.cert, tls.key_file].map(Option::unwrap_or_default);
        let (cert, key) = (cert.display(), key.display());
        stderr::line(format_args!("{holder}: --cert {cert} --key-file {key}"));
    }
    Ok(Finished::Complete)
}

fn parse_lifetime(text: &str) -> Result<Duration, String> {
    let lifetime = Some(parse_duration(text)?).filter(|d| !d.is_zero() && *d <= CA_LIFETIME);
    lifetime.ok_or_else(|| "expected more than nothing, and at most 3650d".into())
}
