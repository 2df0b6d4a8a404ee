//! One event from the command line.

use bfsiena_model::Event;

use crate::exit::Stopped;

/// Applies `--topic`, if it was given.
pub fn with_topic(event: Event, topic: Option<&str>) -> Result<Event, Stopped> {
    let Some(topic) = topic else { return Ok(event) };
    event.with_topic(topic).map_err(|error| Stopped::usage(format_args!("--topic: {error}")))
}
