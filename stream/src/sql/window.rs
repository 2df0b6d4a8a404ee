//! The windows of `GROUP BY`.

use std::time::Duration;

use bfsiena_model::ast::{AttributePath, Call, EnvelopeName, Expr};

use super::{Lowering, Result, Span, duration, tree};
use crate::plan::{Op, Window};

pub const NAMES: [&str; 4] = ["tumble", "hop", "session", "rows"];
/// The attributes that a window adds to its rows.
pub const BOUNDS: [&str; 2] = ["window_start", "window_end"];

pub fn is_bound(path: &AttributePath) -> bool {
    path.steps.is_empty() && BOUNDS.contains(&path.name.as_str())
}

impl Lowering<'_> {
    /// Reads a window, and gives its time to the source.
    pub(super) fn window(&mut self, call: &Call, span: &Span) -> Result<Window> {
        let length = |expr| self.length(expr, span);
        let (time, window) = match (call.name.as_str(), &*call.arguments) {
            _ if call.is_distinct => return Err(self.error(span, "a window cannot be DISTINCT")),
            ("rows", [size]) => return self.rows(size, size, span),
            ("rows", [size, advance]) => return self.rows(size, advance, span),
            ("tumble", [time @ .., size]) if time.len() <= 1 => {
                (time, Window::Time { size: length(size)?, advance: length(size)? })
            }
            ("hop", [time @ .., size, advance]) if time.len() <= 1 => {
                (time, Window::Time { size: length(size)?, advance: length(advance)? })
            }
            ("session", [time @ .., gap]) if time.len() <= 1 => {
                (time, Window::Session { gap: length(gap)? })
            }
            _ => {
                return Err(self.refuse(span, "has the wrong number of arguments").with_hint(
                    "the windows are TUMBLE(time, size), HOP(time, size, advance), \
                     SESSION(time, gap) and ROWS(size, advance)",
                ));
            }
        };
        self.set_clock(time.first(), span)?;
        Ok(window)
    }

    fn rows(&self, size: &Expr, advance: &Expr, span: &Span) -> Result<Window> {
        match [size, advance].map(tree::whole_number) {
            [Some(size @ 1..), Some(advance @ 1..)] => Ok(Window::Rows { size, advance }),
            _ => Err(self.error(span, "ROWS takes whole numbers of rows, from 1")),
        }
    }

    fn length(&self, expr: &Expr, span: &Span) -> Result<Duration> {
        match self.duration(expr, span)? {
            Some(Duration::ZERO) => Err(self.error(span, "a window's durations cannot be zero")),
            Some(length) => Ok(length),
            None => {
                Err(self.refuse(span, "needs a duration with a unit").with_hint(duration::HINT))
            }
        }
    }

    fn set_clock(&mut self, time: Option<&Expr>, span: &Span) -> Result<()> {
        let mut time = match time {
            Some(time) => self.resolve(&tree::at(span, time.clone()))?,
            None => tree::at(span, Expr::Envelope(EnvelopeName::Time)),
        };
        // The clock reads what the cast does, and faster.
        time.expr = tree::without_time_cast(&time.expr).clone();
        if self.scope.uses_element(&time.expr) {
            let error = self.refuse(span, "takes its time from an element of UNNEST");
            return Err(error.with_hint("an event has one time; use an attribute of the event"));
        } else if let Expr::Literal(_) = time.expr {
            let error = self.refuse(span, "has a constant for its time");
            return Err(error.with_hint("an attribute's name takes no single quotes"));
        } else if self.scope.pair_times.contains(&time.expr) {
            return Ok(());
        } else if self.scope.is_join() {
            return Err(self.refuse(span, "is not on the time of the joined rows").with_hint(
                "a window can follow an inner join, on the time of a side that the bounds keep \
                 from being the earlier one",
            ));
        }
        let time = self.print(&time)?;
        if let Op::Subscribe { clock, .. } = &mut self.nodes[0].op {
            clock.time = vec![time];
        }
        Ok(())
    }
}
