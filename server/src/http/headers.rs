//! Headers of a request that become attributes of its events.

use axum::http::{HeaderMap, HeaderName, header};
use bfsiena_model::{Event, EventError, Writer};

use super::{Code, Failure};

const MAX_HEADERS: usize = 32;
/// Subscribers must not learn a publisher's login.
const SECRET: [HeaderName; 3] =
    [header::AUTHORIZATION, header::PROXY_AUTHORIZATION, header::COOKIE];

/// The name of each attribute, and its value unless the request lacks the header.
#[derive(Default)]
pub struct HeaderAttributes(Vec<(String, Option<String>)>);

impl HeaderAttributes {
    /// Takes the headers that `wanted` lists, as `HEADER` or `HEADER:ATTRIBUTE` between commas.
    pub fn pick(wanted: &str, headers: &HeaderMap) -> Result<Self, Failure> {
        let refusal = |problem: String| Failure::bad_request(format!("headers: {problem}"));
        let mut picked = Vec::new();
        for item in wanted.split(',') {
            if picked.len() == MAX_HEADERS {
                return Err(refusal(format!("there are more than the limit of {MAX_HEADERS}")));
            }
            let (name, attribute) = item.split_once(':').unwrap_or((item, ""));
            let name = HeaderName::try_from(name.trim())
                .map_err(|_| refusal(format!("`{name}` is not the name of a header")))?;
            if SECRET.contains(&name) {
                return Err(refusal(format!("`{name}` holds a login, and is never published")));
            }
            let attribute = match attribute.trim() {
                "" => name.as_str().replace('-', "_"),
                given => given.to_owned(),
            };
            let values =
                headers.get_all(&name).iter().map(|value| str::from_utf8(value.as_bytes()));
            let values: Result<Vec<_>, _> = values.collect();
            let values = values.map_err(|_| refusal(format!("`{name}` is not UTF-8")))?;
            picked.push((attribute, (!values.is_empty()).then(|| values.join(", "))));
        }
        Ok(Self(picked))
    }

    /// What they add to each event.
    pub fn size_bytes(&self) -> usize {
        self.0.iter().map(|(name, value)| name.len() + value.as_ref().map_or(0, String::len)).sum()
    }

    /// The event with these attributes after its own.
    pub fn add_to(&self, event: Event) -> Result<Event, Failure> {
        if self.0.is_empty() {
            return Ok(event);
        }
        let mut writer = Writer::default();
        writer.entries(event.attributes())?;
        for (name, value) in &self.0 {
            writer.name(name);
            match value {
                Some(value) => writer.string(value)?,
                None => writer.null(),
            }
        }
        writer.finish().map_err(|error| match error {
            EventError::DuplicateName(name) => Failure::new(
                Code::BadEvent,
                format!("the event has `{name}` already; choose a name with headers=HEADER:NAME"),
            ),
            other => other.into(),
        })
    }
}
