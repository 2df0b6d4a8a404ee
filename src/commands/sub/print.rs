//! How events and notices are written.

use bfsiena_client::{Message, Notice};
use bfsiena_server::json_form::{Form, write_notice};

use super::selection::Selection;
use crate::exit::Stopped;
use crate::output::Output;
use crate::plain::plain;
use crate::stderr;

#[derive(clap::Args)]
pub struct PrintArgs {
    /// Print only these attributes or paths, or $topic
    #[arg(long, value_name = "A,B")]
    pub select: Option<Selection>,

    /// Add $time, $publisher and whichever other $ names it has, such as $topic or $attempt
    #[arg(long)]
    envelope: bool,

    /// Put notices on stdout too, as {"$notice": KIND, ...} in their place among the events
    #[arg(long)]
    notices: bool,
}

pub struct Printer {
    args: PrintArgs,
    pub output: Output,
}

impl Printer {
    pub fn new(args: PrintArgs, output: Output) -> Self {
        Self { args, output }
    }

    /// Prints a line, or in a set one for each filter that matched.
    pub fn event(&mut self, message: &Message) -> Result<(), Stopped> {
        let Self { args, output } = self;
        let form = Form { has_envelope: args.envelope, is_among_notices: args.notices };
        let write = |json: &mut Vec<u8>| match &args.select {
            None => form.write(message, json),
            Some(selection) => form.write_part(selection.of(message), message, json),
        };
        match message.filters() {
            [] => output.line(write),
            lines => lines.iter().try_for_each(|&line| output.matched(line, write)),
        }
    }

    pub fn notice(&mut self, notice: &Notice) -> Result<(), Stopped> {
        if self.args.notices {
            self.output.line(|json| write_notice(notice, json))?;
        }
        // Where both streams go to one place, the notice stays behind the events before it.
        self.output.flush()?;
        stderr::line(plain(&notice.to_string()));
        Ok(())
    }
}
