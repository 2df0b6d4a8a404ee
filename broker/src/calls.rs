//! The calls that a broker leaves to the process that embeds it.

use bfsiena_wire::{Answer, Call, ReplyAddress};
use tokio::sync::mpsc;

use crate::runtime::Runtime;

/// The most calls that wait to be taken. Further ones are refused.
const MAX_WAITING: usize = 64;

/// Calls of clients at any broker, in order of arrival. Once it is dropped they are refused.
pub struct Calls {
    runtime: Runtime,
    waiting: mpsc::Receiver<(ReplyAddress, Call)>,
}

/// One call. Dropping it answers with a refusal.
pub struct Question {
    /// What is asked.
    pub method: String,
    /// JSON, unchecked.
    pub argument: String,
    /// Who asks. For a method that starts with `pipeline.`, its right has been checked.
    pub asker: bfsiena_wire::Caller,
    caller: Caller,
}

/// Sends its answer when dropped. It is apart so that a question's fields can be moved out.
struct Caller {
    runtime: Runtime,
    address: ReplyAddress,
    answer: Option<Answer>,
}

impl Calls {
    /// Waits for the next call. `None` means that the broker has stopped, or has a newer taker.
    /// Cancel-safe.
    pub async fn next(&mut self) -> Option<Question> {
        self.waiting.recv().await.map(|call| self.question(call))
    }

    pub(crate) fn new(runtime: Runtime) -> Self {
        let (taker, waiting) = mpsc::channel(MAX_WAITING);
        runtime.node().refer_calls(Some(taker));
        Self { runtime, waiting }
    }

    fn question(&self, (address, call): (ReplyAddress, Call)) -> Question {
        let caller = Caller { runtime: self.runtime.clone(), address, answer: None };
        let method = call.method.to_string();
        let argument = call.argument.to_string();
        Question { method, argument, asker: call.caller, caller }
    }
}

impl Drop for Calls {
    fn drop(&mut self) {
        self.waiting.close();
        while let Ok(call) = self.waiting.try_recv() {
            drop(self.question(call));
        }
    }
}

impl Question {
    /// Answers with JSON, or refuses for a reason.
    pub fn answer(mut self, answer: Result<String, String>) {
        self.caller.answer = Some(match answer {
            Ok(json) => Answer::Json(json.into()),
            Err(reason) => Answer::Refused(reason.into()),
        });
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        let answer = self
            .answer
            .take()
            .unwrap_or_else(|| Answer::Refused("the call was not answered".into()));
        self.runtime.node().answer(self.runtime.now(), self.address, answer);
    }
}
