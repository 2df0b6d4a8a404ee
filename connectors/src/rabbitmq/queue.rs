//! Finds a queue, makes it if that is allowed, and notices when it has vanished.

use lapin::Channel;
use lapin::options::QueueDeclareOptions;
use lapin::types::FieldTable;

use super::server::{Fault, Line, name};

#[derive(Clone, Debug)]
pub struct Queue {
    pub name: String,
    pub may_declare: bool,
    was_there: bool,
}

impl Queue {
    pub fn new(name: &str, may_declare: bool) -> Self {
        Self { name: name.into(), may_declare, was_there: false }
    }

    /// A channel, once the queue is known to exist. One that does is taken as it is, since
    /// declaring it with other arguments would be refused.
    ///
    /// A queue that has vanished took its messages with it, and one that is made in its place looks
    /// no different. So `report_loss` is told, once, whoever makes the next one.
    pub async fn channel(
        &mut self,
        line: &Line,
        report_loss: impl FnOnce(String),
    ) -> Result<Channel, Fault> {
        let declare = async |passive| {
            let options = QueueDeclareOptions { passive, durable: true, ..Default::default() };
            let channel = line.connection.create_channel().await?;
            channel.queue_declare(name(&self.name)?, options, FieldTable::default()).await?;
            Ok::<_, Fault>(channel)
        };
        let channel = match declare(true).await {
            Err(fault) if fault.is_of_missing_queue() => {
                if std::mem::take(&mut self.was_there) {
                    report_loss(format!("`{}` is gone, with any messages that it held", self.name));
                }
                if self.may_declare { declare(false).await } else { Err(fault) }
            }
            found => found,
        }?;
        self.was_there = true;
        Ok(channel)
    }
}
