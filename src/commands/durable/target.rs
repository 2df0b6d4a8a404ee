//! Finds out whose durable subscription a name means, since each user has names of its own.

use std::collections::BTreeSet;

use bfsiena_client::inspect::{self, Subscriptions};
use bfsiena_client::{Client, Durable};

use crate::connect::ConnectArgs;
use crate::exit::Stopped;
use crate::plain::plain;
use crate::stderr;

#[derive(clap::Args)]
pub struct TargetArgs {
    /// The durable subscription
    #[arg(id = "durable", value_name = "NAME")]
    name: String,

    /// Whose it is, with '' for anonymous clients; another's takes the rights `status` and `deploy`
    /// [default: your own, or else that of the only user who has the name]
    #[arg(long, value_name = "USER")]
    owner: Option<String>,

    #[command(flatten)]
    connect: ConnectArgs,
}

pub struct Target {
    pub durable: Durable,
    pub name: String,
    /// Whether its home has answered.
    pub is_at_hand: bool,
}

impl TargetArgs {
    pub async fn find(self) -> Result<Target, Stopped> {
        let Self { name, mut owner, connect } = self;
        let client = connect.client().await?;
        let mut is_at_hand = inspect::has_durable(&client, &name, owner.as_deref()).await?;
        if !is_at_hand && owner.is_none() {
            owner = only_owner(&client, &name).await?;
            is_at_hand = owner.is_some();
        }
        let durable = owner.iter().fold(client.durable(&name), |it, owner| it.of_user(owner));
        Ok(Target { durable, name, is_at_hand })
    }
}

/// The user who has this name, as far as the client may see. It fails rather than guess.
async fn only_owner(client: &Client, name: &str) -> Result<Option<String>, Stopped> {
    let Subscriptions { list, mut unanswered } = inspect::durables(client).await?;
    let named = list.into_iter().filter(|durable| durable.group.as_deref() == Some(name));
    let owners: BTreeSet<_> = named.map(|durable| durable.user.unwrap_or_default()).collect();
    let Some(first) = owners.first() else { return Ok(None) };
    let shown: Vec<_> = owners.iter().map(|owner| format!("'{}'", plain(owner))).collect();
    let found = format!("`{}` belongs to {}", plain(name), shown.join(" and "));
    // The one that is meant, even the client's own, may be at a broker that has not been heard.
    unanswered.extend(client.brokers().await?.unreachable);
    if owners.len() > 1 {
        Err(Stopped::usage(format_args!("{found}; name one with --owner")))
    } else if let Some(silent) = unanswered.first() {
        let silent = plain(silent);
        Err(Stopped::usage(format_args!("{found}, but {silent} may have another; give --owner")))
    } else {
        stderr::line(found);
        Ok(Some(first.clone()))
    }
}
