//! What can be asked of any operator.

use super::{Clock, Op, Window};

impl Op {
    /// The operator's name in a pipeline file, or what kind of code it is.
    pub fn kind(&self) -> &str {
        match self {
            Self::Subscribe { .. } => "subscribe",
            Self::Read { .. } => "read",
            Self::Consume { .. } => "consume",
            Self::Filter { .. } => "filter",
            Self::Map { .. } => "map",
            Self::FlatMap { .. } => "flat_map",
            Self::Peek => "peek",
            Self::Limit { .. } => "limit",
            Self::Union => "union",
            Self::Branch { .. } => "branch",
            Self::Distinct { .. } => "distinct",
            Self::Changes { .. } => "changes",
            Self::Reduce { .. } => "reduce",
            Self::Window { .. } => "window",
            Self::Sort { .. } => "sort",
            Self::Join(_) => "join",
            Self::Lookup { .. } => "lookup",
            Self::Shed { .. } => "shed",
            Self::Publish { .. } => "publish",
            Self::Write { .. } => "write",
            Self::Produce { .. } => "produce",
            Self::Code { kind, .. } => kind,
        }
    }

    pub(crate) fn is_source(&self) -> bool {
        self.clock().is_some()
    }

    /// Whether it publishes, writes or produces.
    pub fn is_sink(&self) -> bool {
        matches!(self, Self::Publish { .. } | Self::Write { .. } | Self::Produce { .. })
    }

    /// Whether what it gives depends on earlier events.
    pub(crate) fn has_state(&self) -> bool {
        let is_stateless = matches!(
            self,
            Self::Filter { .. }
                | Self::Map { .. }
                | Self::FlatMap { .. }
                | Self::Peek
                | Self::Union
                | Self::Branch { .. }
        );
        !is_stateless && !self.is_source() && !self.is_sink()
    }

    pub(crate) fn clock(&self) -> Option<&Clock> {
        match self {
            Self::Subscribe { clock, .. }
            | Self::Read { clock, .. }
            | Self::Consume { clock, .. } => Some(clock),
            _ => None,
        }
    }

    pub(super) fn window(&self) -> Option<Window> {
        match self {
            Self::Window { window, .. } => Some(*window),
            Self::Sort { window, .. } => *window,
            _ => None,
        }
    }

    /// Whether it is a window in time or a join.
    pub(super) fn needs_time(&self) -> bool {
        matches!(self, Self::Join(_))
            || matches!(self.window(), Some(Window::Time { .. } | Window::Session { .. }))
    }
}
