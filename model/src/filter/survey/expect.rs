//! What expressions need of events in order to give anything but unknown or a foregone result.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::hazard::{self, Hazards, Use};
use super::trail::Trail;
use crate::Datum;
use crate::filter::Type;
use crate::filter::ast::{AttributePath, CastType, Comparison, Expr, Function, Literal};
use crate::time::Reading;

/// The attributes that some expressions read, each with the types that they need there.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Expectations {
    all: BTreeSet<Expectation>,
    /// A broker's sample does not look for these.
    #[serde(skip)]
    pub(super) hazards: Hazards,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Expectation {
    pub trail: Trail,
    pub want: Want,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Want {
    Presence,
    OneOf(Types),
    /// A value that `CAST` can give this type.
    Castable(Type),
    /// A time in the format of this spelling.
    TimeIn(String),
    /// The type of another attribute.
    TypeOf(Trail),
    /// The expression provides for its absence, as `IS NULL` does.
    Nothing,
}

/// A set of types.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Types(u8);

impl Expectations {
    /// Adds those of a filter, or of any other condition.
    pub fn add_condition(&mut self, condition: &Expr) {
        self.add(condition, Want::of(Type::Bool));
    }

    /// Adds those of an expression whose result may have any type.
    pub fn add_value(&mut self, value: &Expr) {
        self.add(value, Want::Presence);
    }

    /// Adds those of an expression by which `min`, `max` or sorting rank.
    pub fn add_ranked(&mut self, value: &Expr) {
        self.add_value(value);
        if let Expr::Path(path) = value {
            self.hazards.add(Trail::of(path), Use::Ranked);
        }
    }

    /// Adds what is worth watching in events that have already passed this filter.
    pub fn add_passed(&mut self, filter: &Expr) {
        let all = std::mem::take(&mut self.all);
        self.add_condition(filter);
        self.all = all;
    }

    /// The same, for events whose times are read in this way.
    pub fn reading_times(mut self, reading: Reading) -> Self {
        self.hazards.reading = reading;
        self
    }

    /// Adds that there is a value at `path`.
    pub fn add_path(&mut self, path: &AttributePath) {
        self.all.insert(Expectation { trail: Trail::of(path), want: Want::Presence });
    }

    /// Those that lie beneath the attribute `name`, as if that were the event.
    pub fn beneath(&self, name: &str) -> Self {
        let inner = self.iter().filter(|it| it.trail.name == name).filter_map(|it| {
            let want = if let Want::TypeOf(_) = it.want { Want::Presence } else { it.want.clone() };
            Some(Expectation { trail: Trail::from_legs(&it.trail.legs)?, want })
        });
        Self { all: inner.collect(), hazards: self.hazards.beneath(name) }
    }

    /// Whether the expressions read no attribute.
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Keeps the first `count`.
    pub fn truncate(&mut self, count: usize) {
        self.all = std::mem::take(&mut self.all).into_iter().take(count).collect();
    }

    /// Those of one trail follow one another.
    pub(super) fn iter(&self) -> impl Iterator<Item = &Expectation> {
        self.all.iter()
    }

    fn add(&mut self, expr: &Expr, want: Want) {
        let Self { all: found, hazards } = self;
        Walk { found, hazards, variables: Vec::new() }.expr(expr, want);
    }
}

struct Walk<'a> {
    found: &'a mut BTreeSet<Expectation>,
    hazards: &'a mut Hazards,
    /// The variables of the enclosing quantifiers, each with its array's trail if that has one.
    variables: Vec<(SmolStr, Option<Trail>)>,
}

impl Walk<'_> {
    /// `want` is what the surroundings need of the result of `expr`.
    fn expr(&mut self, expr: &Expr, want: Want) {
        use Function::*;
        match expr {
            Expr::Path(_) | Expr::Variable(_) => {
                let Some(trail) = self.trail(expr) else { return };
                if want == Want::of(Type::Number) {
                    self.hazards.add(trail.clone(), Use::AsNumber);
                }
                self.found.insert(Expectation { trail, want });
            }
            Expr::Not(operand) => match &**operand {
                Expr::IsNull(value) | Expr::IsMissing(value) => self.expr(value, Want::Presence),
                _ => self.expr(operand, Want::of(Type::Bool)),
            },
            Expr::And(_) | Expr::Or(_) => self.operands(expr, &Want::of(Type::Bool)),
            Expr::IsNull(_) | Expr::IsMissing(_) | Expr::Call(Coalesce, _) => {
                self.operands(expr, &Want::Nothing);
            }
            Expr::Compare(comparison, sides) => {
                self.compare(&sides[0], &sides[1]);
                if !matches!(comparison, Comparison::Eq | Comparison::Ne) {
                    self.order(&sides[0], &sides[1]);
                }
            }
            Expr::Between(operands) => {
                let [value, low, high] = &**operands;
                self.compare(value, low);
                self.expr(high, self.like(value));
                self.order(value, low);
                self.order(value, high);
            }
            Expr::InSet(value, set) => {
                let types: Types = set.iter().map(|item| Datum::from(item).type_of()).collect();
                let has_time = types.has(Type::Time);
                self.expr(value, if has_time { Want::Presence } else { Want::OneOf(types) });
            }
            Expr::InArray(operands) => {
                let [value, array] = &**operands;
                self.expr(value, Want::Presence);
                self.expr(array, Want::of(Type::Array));
                if let (Some(trail), Expr::Literal(_)) = (self.trail(array), value) {
                    let want = self.like(value);
                    self.found.insert(Expectation { trail: trail.into_elements(), want });
                }
            }
            Expr::Quantified(quantified) => {
                self.expr(&quantified.array, Want::of(Type::Array));
                let elements = self.trail(&quantified.array).map(Trail::into_elements);
                self.variables.push((quantified.variable.clone(), elements));
                self.expr(&quantified.condition, Want::of(Type::Bool));
                self.variables.pop();
            }
            Expr::Like(..)
            | Expr::Regexp(..)
            | Expr::ComputedPattern(..)
            | Expr::Call(Lower | Upper | InCidr | HasWords | HasPhrase, _) => {
                self.operands(expr, &Want::of(Type::String));
            }
            Expr::Arithmetic(..)
            | Expr::Negate(_)
            | Expr::Call(Abs | Round | Distance | InPolygon, _) => {
                self.operands(expr, &Want::of(Type::Number));
            }
            Expr::Cast(value, to) => {
                let to = match to {
                    CastType::String => Type::String,
                    CastType::Int | CastType::Float => Type::Number,
                    CastType::Bool => Type::Bool,
                    CastType::Time => Type::Time,
                };
                self.expr(value, Want::Castable(to));
            }
            Expr::TimeCast(value, reading) => {
                let spelt = reading.format.as_ref().map(|it| Want::TimeIn(it.to_string()));
                self.expr(value, spelt.unwrap_or(Want::Castable(Type::Time)));
            }
            _ => self.operands(expr, &Want::Presence),
        }
    }

    fn operands(&mut self, expr: &Expr, want: &Want) {
        expr.operands().into_iter().for_each(|operand| self.expr(operand, want.clone()));
    }

    fn compare(&mut self, left: &Expr, right: &Expr) {
        self.expr(left, self.like(right));
        // Two attributes whose types never agree are told of once.
        let is_pair = self.trail(left).is_some() && self.trail(right).is_some();
        self.expr(right, if is_pair { Want::Presence } else { self.like(left) });
    }

    fn order(&mut self, left: &Expr, right: &Expr) {
        let (value, usage) = match (left, right) {
            (value, Expr::Literal(Literal::String(text)))
            | (Expr::Literal(Literal::String(text)), value) => {
                (value, hazard::is_date(text).then(|| Use::AgainstDate(text.clone())))
            }
            _ => (left, self.trail(right).map(Use::Against)),
        };
        if let Some(usage) = usage
            && let Some(trail) = self.trail(value)
        {
            self.hazards.add(trail, usage);
        }
    }

    /// What a value must be to be compared with `other`.
    fn like(&self, other: &Expr) -> Want {
        match other.known_type() {
            Some(Type::Null | Type::Time) => Want::Presence,
            Some(known) => Want::of(known),
            None => self.trail(other).map_or(Want::Presence, Want::TypeOf),
        }
    }

    fn trail(&self, expr: &Expr) -> Option<Trail> {
        match expr {
            Expr::Path(path) => Some(Trail::of(path)),
            Expr::Variable(path) => {
                let (_, elements) = self.variables.iter().rfind(|(name, _)| *name == path.name)?;
                Some(elements.clone()?.along(&path.steps))
            }
            _ => None,
        }
    }
}

impl Want {
    pub fn of(wanted: Type) -> Self {
        Self::OneOf([wanted].into_iter().collect())
    }
}

impl Types {
    pub fn add(&mut self, member: Type) {
        self.0 |= 1 << member as u8;
    }

    pub fn add_all(&mut self, others: Self) {
        self.0 |= others.0;
    }

    pub fn has(self, member: Type) -> bool {
        self.0 & (1 << member as u8) != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Its members other than null.
    pub fn iter(self) -> impl Iterator<Item = Type> {
        use Type::*;
        [Bool, Number, String, Time, Bytes, Array, Object]
            .into_iter()
            .filter(move |&it| self.has(it))
    }

    /// Null if it has no other member.
    pub fn first(self) -> Type {
        self.iter().next().unwrap_or(Type::Null)
    }

    pub fn agrees_with(self, other: Self) -> bool {
        self.iter().any(|member| other.has(member))
    }
}

impl FromIterator<Type> for Types {
    fn from_iter<I: IntoIterator<Item = Type>>(members: I) -> Self {
        let mut types = Self::default();
        members.into_iter().for_each(|member| types.add(member));
        types
    }
}
