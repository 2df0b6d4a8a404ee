//! The subcommands, one to a file. Each has an `Args` and a `run`.

mod bench;
mod broker;
mod cert;
mod demo;
mod explain;
mod r#match;
mod r#pub;
mod request;
mod status;
mod sub;

use crate::exit::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    Demo(demo::Args),
    Broker(broker::Args),
    Pub(r#pub::Args),
    Sub(sub::Args),
    Request(request::Args),
    Status(status::Args),
    Explain(explain::Args),
    Match(r#match::Args),
    Bench(bench::Args),
    Cert(cert::Args),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Demo(args) => demo::run(args),
            Self::Broker(args) => broker::run(args),
            Self::Pub(args) => r#pub::run(args),
            Self::Sub(args) => sub::run(args),
            Self::Request(args) => request::run(args),
            Self::Status(args) => status::run(args),
            Self::Explain(args) => explain::run(args),
            Self::Match(args) => r#match::run(args),
            Self::Bench(args) => bench::run(args),
            Self::Cert(args) => cert::run(args),
        }
    }
}
