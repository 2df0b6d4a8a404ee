//! `--set`, and the options that make the envelope.

use std::str::FromStr;

use bfsiena_model::{Event, EventError, EventRef, Value, Writer};

use super::id::{IdAttribute, IdError};

/// One `ATTR=VALUE`.
#[derive(Clone)]
pub struct Setting {
    name: String,
    /// An event with just this attribute, since only an event can own a value.
    holder: Event,
}

/// Applies the settings and the envelope to each event.
pub struct Amender {
    settings: Vec<Setting>,
    /// An event that has it.
    envelope: Option<Event>,
    id: Option<IdAttribute>,
    writer: Writer,
}

/// Why an event cannot be published as the options ask.
#[derive(Debug, thiserror::Error)]
pub enum AmendError {
    #[error(transparent)]
    Event(#[from] EventError),
    #[error(transparent)]
    Id(#[from] IdError),
}

impl Amender {
    /// Of two settings for one attribute, the later counts.
    pub fn new(given: Vec<Setting>, envelope: Option<Event>, id: Option<IdAttribute>) -> Self {
        let mut settings: Vec<Setting> = Vec::new();
        for setting in given {
            settings.retain(|earlier| earlier.name != setting.name);
            settings.push(setting);
        }
        Self { settings, envelope, id, writer: Writer::default() }
    }

    /// Appends the amended event's record. A replaced attribute keeps its place; new ones go last.
    pub fn append(&mut self, event: EventRef<'_>, records: &mut Vec<u8>) -> Result<(), AmendError> {
        let Self { settings, envelope, id, writer } = self;
        if settings.is_empty() && envelope.is_none() && id.is_none() {
            records.extend_from_slice(event.record());
            return Ok(());
        }
        writer.clear();
        if let Some(holder) = envelope {
            writer.entries(holder.view().envelope())?;
        }
        if let Some(id) = id {
            let setting = settings.iter().find(|setting| setting.name == id.path.name);
            let id = id.read(setting.map_or(event, |setting| setting.holder.view()))?;
            writer.name("id");
            writer.string(&id)?;
        }
        writer.end_envelope()?;
        let attributes = event.attributes();
        for (name, value) in attributes.iter() {
            let setting = settings.iter().find(|setting| setting.name == name);
            writer.name(name);
            writer.value(setting.and_then(Setting::value).unwrap_or(value))?;
        }
        for setting in settings.iter().filter(|setting| attributes.get(&setting.name).is_none()) {
            writer.entries(setting.holder.attributes())?;
        }
        Ok(writer.finish_into(records)?)
    }
}

impl Setting {
    fn value(&self) -> Option<Value<'_>> {
        self.holder.get(&self.name)
    }
}

impl FromStr for Setting {
    type Err = String;

    fn from_str(arg: &str) -> Result<Self, String> {
        let parts = arg.split_once('=').filter(|(name, _)| !name.is_empty());
        let (name, value) = parts.ok_or("expected ATTR=VALUE, such as site=north or floor=3")?;
        let hold = |write: fn(&mut Writer, &str) -> Result<(), EventError>| {
            let mut writer = Writer::default();
            writer.name(name);
            write(&mut writer, value)?;
            writer.finish()
        };
        let holder = hold(|writer, json| writer.json_value(json.as_bytes()));
        let holder = holder.or_else(|_| hold(Writer::string)).map_err(|error| error.to_string())?;
        Ok(Self { name: name.into(), holder })
    }
}
