//! Builds filters in code. It writes text for the parser, so there is one set of rules and limits.

use std::fmt::Display;
use std::ops::Not;

use super::ast::{EnvelopeName, Step};
use super::parser::Precedence;
use super::{Filter, FilterError, Param, print};

/// Starts a condition on the attribute of exactly this name: `attr("a.b")` is one key, and
/// `attr("a").field("b")` is a path.
///
/// ```
/// use bfsiena_model::attr;
///
/// let filter = attr("city").eq("L'Aquila").and(attr("sensor").field("temp").gt(21)).build()?;
/// assert_eq!(filter.text(), "city = 'L''Aquila' AND sensor.temp > 21");
/// # Ok::<(), bfsiena_model::FilterError>(())
/// ```
pub fn attr(name: &str) -> Attribute {
    Attribute(print::name(name).to_string())
}

/// The subject of a condition. [`attr`] makes one.
#[derive(Clone, Debug)]
#[must_use]
pub struct Attribute(String);

impl Attribute {
    /// The envelope's `$topic`.
    pub fn topic() -> Self {
        Self(EnvelopeName::Topic.name().into())
    }

    /// The envelope's `$user`.
    pub fn user() -> Self {
        Self(EnvelopeName::User.name().into())
    }

    /// The envelope's `$publisher`.
    pub fn publisher() -> Self {
        Self(EnvelopeName::Publisher.name().into())
    }

    /// The envelope's `$time`.
    pub fn time() -> Self {
        Self(EnvelopeName::Time.name().into())
    }

    /// The value of this name within an object.
    pub fn field(self, name: &str) -> Self {
        Self(format!("{}{}", self.0, Step::Name(name.into())))
    }

    /// The element of an array at this index, counted from 0.
    pub fn at(self, index: usize) -> Self {
        Self(format!("{}{}", self.0, Step::Index(index)))
    }

    /// The value read as a time, for comparing with a `SystemTime`.
    pub fn to_time(self) -> Self {
        Self(format!("CAST({} AS time)", self.0))
    }

    /// `= value`
    pub fn eq(self, value: impl Into<Param>) -> Condition {
        self.compare("=", value)
    }

    /// `<> value`
    pub fn ne(self, value: impl Into<Param>) -> Condition {
        self.compare("<>", value)
    }

    /// `< value`
    pub fn lt(self, value: impl Into<Param>) -> Condition {
        self.compare("<", value)
    }

    /// `<= value`
    pub fn le(self, value: impl Into<Param>) -> Condition {
        self.compare("<=", value)
    }

    /// `> value`
    pub fn gt(self, value: impl Into<Param>) -> Condition {
        self.compare(">", value)
    }

    /// `>= value`
    pub fn ge(self, value: impl Into<Param>) -> Condition {
        self.compare(">=", value)
    }

    /// From `low` to `high`, both included.
    pub fn between(self, low: impl Into<Param>, high: impl Into<Param>) -> Condition {
        let (low, high) = (low.into(), high.into());
        let bounds = low.text(false).and_then(|low| Ok((low, high.text(false)?)));
        self.condition(bounds.map(|(low, high)| format!("{} BETWEEN {low} AND {high}", self.0)))
    }

    /// Equal to one of `values`; false if there are none.
    pub fn is_in(self, values: impl IntoIterator<Item: Into<Param>>) -> Condition {
        let values = Param::list(values);
        if values.is_empty_list() {
            return self.condition(Ok("FALSE".into()));
        }
        self.condition(values.text(true).map(|values| format!("{} IN {values}", self.0)))
    }

    /// An array that has `value` among its elements.
    pub fn has(self, value: impl Into<Param>) -> Condition {
        self.condition(value.into().text(false).map(|value| format!("{value} IN {}", self.0)))
    }

    /// Text that matches a pattern in which `%` is any text and `_` any character.
    pub fn like(self, pattern: &str) -> Condition {
        self.compare("LIKE", pattern)
    }

    /// [`like`](Self::like), ignoring case.
    pub fn ilike(self, pattern: &str) -> Condition {
        self.compare("ILIKE", pattern)
    }

    /// Text in which a regular expression finds a match.
    pub fn regexp(self, pattern: &str) -> Condition {
        self.compare("REGEXP", pattern)
    }

    /// Text that starts with `text`, taken literally.
    pub fn starts_with(self, text: &str) -> Condition {
        self.like_literally("", text, "%")
    }

    /// Text that ends with `text`, taken literally.
    pub fn ends_with(self, text: &str) -> Condition {
        self.like_literally("%", text, "")
    }

    /// Text that contains `text`, taken literally.
    pub fn contains(self, text: &str) -> Condition {
        self.like_literally("%", text, "%")
    }

    /// Text that has each of `words`, in any order and case.
    pub fn has_words(self, words: &str) -> Condition {
        self.call("has_words", words)
    }

    /// Text in which `words` follow one another, in any case.
    pub fn has_phrase(self, words: &str) -> Condition {
        self.call("has_phrase", words)
    }

    /// An IP address within a network such as `10.0.0.0/8`.
    pub fn in_cidr(self, network: &str) -> Condition {
        self.call("in_cidr", network)
    }

    /// Null or absent.
    pub fn is_null(self) -> Condition {
        self.followed_by("IS NULL")
    }

    /// Present and not null.
    pub fn is_not_null(self) -> Condition {
        self.followed_by("IS NOT NULL")
    }

    /// Absent.
    pub fn is_missing(self) -> Condition {
        self.followed_by("IS MISSING")
    }

    fn call(self, function: &str, constant: &str) -> Condition {
        self.condition(Ok(format!("{function}({}, {})", self.0, print::text(constant))))
    }

    fn like_literally(self, before: &str, text: &str, after: &str) -> Condition {
        let escaped = text.replace('!', "!!").replace('%', "!%").replace('_', "!_");
        let escape = if escaped == text { "" } else { " ESCAPE '!'" };
        let pattern = format!("{before}{escaped}{after}");
        self.followed_by(format_args!("LIKE {}{escape}", print::text(&pattern)))
    }

    fn compare(self, operator: &str, value: impl Into<Param>) -> Condition {
        self.condition(
            value.into().text(false).map(|value| format!("{} {operator} {value}", self.0)),
        )
    }

    fn followed_by(self, predicate: impl Display) -> Condition {
        self.condition(Ok(format!("{} {predicate}", self.0)))
    }

    fn condition(&self, text: Result<String, &str>) -> Condition {
        let text = text.map_err(|fault| {
            FilterError::new(
                &self.0,
                0..self.0.len(),
                format!("the value for this attribute is {fault}"),
            )
        });
        Condition { text, precedence: Precedence::Is }
    }
}

/// Starts a condition on the place that two attributes give, in degrees.
///
/// ```
/// use bfsiena_model::{attr, location};
///
/// let near = location(attr("lat"), attr("lon")).distance_to(55.7, 13.2).le(500).build()?;
/// assert_eq!(near.text(), "distance(lat, lon, 55.7, 13.2) <= 500");
/// # Ok::<(), bfsiena_model::FilterError>(())
/// ```
pub fn location(lat: Attribute, lon: Attribute) -> Location {
    Location(Attribute(format!("{}, {}", lat.0, lon.0)))
}

/// A latitude and a longitude of the event. [`location`] makes one.
#[derive(Clone, Debug)]
#[must_use]
pub struct Location(Attribute);

impl Location {
    /// The metres from there to another place, for comparing with a number.
    pub fn distance_to(self, lat: f64, lon: f64) -> Attribute {
        // As a name, `NaN` would be an attribute. The parser refuses this number with its place.
        let [lat, lon] = [lat, lon].map(|it| if it.is_finite() { it } else { f64::MAX });
        Attribute(format!("distance({}, {lat:?}, {lon:?})", self.0.0))
    }

    /// Inside or on the border of a polygon, given as WKT or GeoJSON.
    pub fn in_polygon(self, polygon: &str) -> Condition {
        self.0.call("in_polygon", polygon)
    }
}

/// A filter being built. Negate it with `!`. Any fault is reported by [`build`](Self::build).
#[derive(Clone, Debug)]
#[must_use]
pub struct Condition {
    text: Result<String, FilterError>,
    precedence: Precedence,
}

impl Condition {
    /// Both this and `other`.
    pub fn and(self, other: impl Into<Self>) -> Self {
        self.join(" AND ", other.into(), Precedence::And)
    }

    /// This, `other`, or both.
    pub fn or(self, other: impl Into<Self>) -> Self {
        self.join(" OR ", other.into(), Precedence::Or)
    }

    /// The finished filter.
    pub fn build(self) -> Result<Filter, FilterError> {
        self.text?.try_into()
    }

    fn join(self, word: &str, other: Self, precedence: Precedence) -> Self {
        let text =
            self.within(precedence).and_then(|left| Ok(left + word + &other.within(precedence)?));
        Self { text, precedence }
    }

    fn within(self, context: Precedence) -> Result<String, FilterError> {
        self.text.map(|text| if self.precedence < context { format!("({text})") } else { text })
    }
}

impl Not for Condition {
    type Output = Self;

    fn not(self) -> Self {
        let text = self.within(Precedence::Not).map(|text| format!("NOT {text}"));
        Self { text, precedence: Precedence::Not }
    }
}

/// Lets a parsed filter be combined with others, and so reach what the builder has no method for.
impl From<&Filter> for Condition {
    fn from(filter: &Filter) -> Self {
        // Printed afresh, since the filter's own text may end in a comment.
        Self { text: Ok(filter.expr().to_string()), precedence: filter.expr().precedence() }
    }
}

impl From<Filter> for Condition {
    fn from(filter: Filter) -> Self {
        Self::from(&filter)
    }
}

impl TryFrom<Condition> for Filter {
    type Error = FilterError;

    fn try_from(condition: Condition) -> Result<Self, FilterError> {
        condition.build()
    }
}
