//! The queue of a source or sink, which is looked up anew on each connection.

use lapin::Channel;

use super::server::{Fault, Line};

#[derive(Clone, Debug)]
pub struct Queue {
    pub name: String,
    pub may_declare: bool,
    was_there: bool,
}

impl Queue {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), may_declare: false, was_there: false }
    }

    /// A channel, once the queue is known to exist.
    ///
    /// A queue that has vanished took its messages with it, and one that is made in its place looks
    /// no different. So `report_loss` is told, once, whoever makes the next one.
    pub async fn channel(
        &mut self,
        line: &Line,
        report_loss: impl FnOnce(String),
    ) -> Result<Channel, Fault> {
        let channel = match line.find(&self.name).await {
            Err(fault) if fault.is_of_missing_queue() => {
                if std::mem::take(&mut self.was_there) {
                    report_loss(format!("`{}` is gone, with any messages that it held", self.name));
                }
                if self.may_declare { line.declare(&self.name).await } else { Err(fault) }
            }
            found => found,
        }?;
        self.was_there = true;
        Ok(channel)
    }
}
