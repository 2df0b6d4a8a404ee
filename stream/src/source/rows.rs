//! The settings of a source of events: its filter, its time and its part of history.

use std::fmt;
use std::time::SystemTime;

use bfsiena_client::Filter;
use bfsiena_model::ast::Expr;
use bfsiena_model::{Program, time};
use jiff::tz::TimeZone;
use parking_lot::Mutex;

use super::batch::Timing;
use super::{Input, Inspect};
use crate::stream::Site;
use crate::{Row, Time};

impl Input<Row> {
    /// Takes only the events that match a filter: text, a [`Filter`] or a
    /// [`Condition`](bfsiena_client::Condition). It becomes part of a subscription, so other events
    /// stay at their edge.
    pub fn matching(mut self, filter: impl TryInto<Filter, Error: fmt::Display>) -> Self {
        let filter = filter.try_into().map_err(|error| error.to_string());
        let reading = self.reading();
        let filter = filter
            .and_then(|it: Filter| it.reading_times(&reading, &[]).map_err(|e| e.to_string()));
        let both = filter.and_then(|new| match &self.request.filter {
            // Either may end in a comment.
            Some(old) => format!("({old}\n) AND ({new}\n)").parse().map_err(|e| format!("{e}")),
            None => Ok(new),
        });
        match both {
            Ok(filter) => self.request.filter = Some(filter),
            Err(mistake) => self.site.refuse(mistake),
        }
        self
    }

    /// Reads each event's time from an attribute, `$time` or another expression: RFC 3339, the
    /// usual other spellings, or an epoch number.
    pub fn time_from(self, expression: &str) -> Self {
        self.earliest_time_from(&[expression.into()])
    }

    /// Shares a subscription's events with the copies of this pipeline, at any broker. Each value
    /// of the attribute `key` goes to one copy; without a key they take turns. When a copy comes
    /// or goes while events are under way, keys move, and the windows then open are partial.
    pub fn group(mut self, name: &str, key: Option<&str>) -> Self {
        self.request.group = Some((name.into(), key.map(Into::into)));
        self
    }

    /// Starts a subscription with [history](bfsiena_client::Subscribe::since), unless it goes on
    /// from a checkpoint. As in a file, no event of it is late unless a
    /// [`lateness`](Self::lateness) is set.
    pub fn since(mut self, time: SystemTime) -> Self {
        if !self.is_subscription {
            self.site.refuse("only a subscription has a history to start from");
        }
        self.request.since = Some(time);
        self
    }

    /// Ends a subscription once it has had the events whose `$time` is before this time, so that it
    /// ends like a file.
    pub fn until(mut self, time: SystemTime) -> Self {
        if !self.is_subscription {
            self.site.refuse("only a subscription can end at a time");
        }
        self.request.until = Some(time);
        self.matching(format!("$time < TIMESTAMP '{}'", Time::from(time)).as_str())
    }

    pub(crate) fn is_subscription(&self) -> bool {
        self.is_subscription
    }

    /// Takes the `$time` of a source that has one.
    pub(crate) fn timed_by_default(self) -> Self {
        Self { is_timed_by_default: true, ..self.time_from("$time") }
    }

    pub(crate) fn earliest_time_from(mut self, texts: &[String]) -> Self {
        // What has not been through a broker has no `$time` but that of its arrival here.
        let has_times = self.is_subscription || self.has_times;
        if texts.is_empty() || texts == ["$time"] && self.is_live && !has_times {
            return self;
        }
        let reading = self.reading();
        let compile = |it: Expr| Program::new(&it.reading_times(&reading, &[]).unwrap_or(it));
        let parsed: Result<Vec<_>, _> =
            texts.iter().map(|it| Expr::parse(it).map(compile)).collect();
        let times = parsed.inspect_err(|mistake| self.site.refuse(mistake)).unwrap_or_default();
        let (zone, its_times) = (self.site.graph.lock().zone.clone(), times.clone());
        let doubt = move |row: &Row| {
            its_times.iter().find_map(|time| time::doubt(time.value(row.view()).as_number()?))
        };
        let read = move |row: &Row| {
            let read = |time: &Program| Time::read(&time.value(row.view()), &zone);
            if let [only] = &times[..] { read(only) } else { times.iter().filter_map(read).min() }
        };
        self.is_timed_by_brokers = self.is_subscription && texts == ["$time"];
        let of = format!(" in `{}`", texts.join("` or `"));
        self.timing =
            Some(Timing { read: Box::new(read), of, doubt: Mutex::new(Some(Box::new(doubt))) });
        self
    }

    fn reading(&self) -> time::Reading {
        let zone = Some(self.site.graph.lock().zone.clone()).filter(|zone| *zone != TimeZone::UTC);
        time::Reading { zone, format: None }
    }

    pub(crate) fn needing(mut self, attributes: Option<Vec<String>>) -> Self {
        self.request.needs = attributes;
        self
    }

    pub(crate) fn inspecting(mut self, inspect: Inspect<Row>) -> Self {
        self.inspect = Some(inspect);
        self
    }

    pub(crate) fn is_live(&self) -> bool {
        self.is_live
    }

    pub(crate) fn looking_on(mut self) -> Self {
        self.request.is_onlooker = true;
        self
    }

    pub(crate) fn site(&self) -> &Site {
        &self.site
    }
}
