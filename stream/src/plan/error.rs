//! What is wrong with a plan.

use std::fmt;

use bfsiena_model::survey::nearest;

/// Further problems show once these are mended.
pub(super) const MAX_PROBLEMS: usize = 100;

/// Why a plan was refused. `Display` gives each problem a paragraph.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlanError(Vec<Problem>);

/// One mistake in a plan.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// The node that has it, unless it concerns the whole plan.
    pub node: Option<String>,
    /// The cause. That of a bad expression goes on for several lines, which mark the place.
    pub message: String,
    /// The line of the pipeline file, counted from 1.
    pub line: Option<usize>,
    /// Where it lies, from which a file's reader finds the line.
    pub(super) place: Place,
}

/// A node by its index, since names may repeat, and a key as the pipeline file spells it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Place {
    pub node: Option<usize>,
    /// Such as `where`, or `select.total`.
    pub key: String,
}

impl PlanError {
    /// The problems, at least one.
    pub fn problems(&self) -> &[Problem] {
        &self.0
    }

    pub(crate) fn at(node: Option<&str>, message: impl fmt::Display) -> Self {
        Problem::new(node, message).into()
    }

    pub(crate) fn of_nodes<'a>(
        faults: impl Iterator<Item = (&'a super::Node, impl fmt::Display)>,
    ) -> Result<(), Self> {
        let problems = faults.map(|(node, fault)| Problem::new(Some(&node.name), fault));
        Self::unless_empty(problems.take(MAX_PROBLEMS).collect())
    }

    pub(super) fn into_problems(self) -> Vec<Problem> {
        self.0
    }

    pub(super) fn unless_empty(problems: Vec<Problem>) -> Result<(), Self> {
        if problems.is_empty() { Ok(()) } else { Err(Self(problems)) }
    }
}

impl Problem {
    pub(super) fn new(node: Option<&str>, message: impl fmt::Display) -> Self {
        let (node, message) = (node.map(String::from), message.to_string());
        Self { node, message, line: None, place: Place::default() }
    }
}

impl From<Problem> for PlanError {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

impl fmt::Display for PlanError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, problem) in self.0.iter().enumerate() {
            write!(f, "{}{problem}", if index == 0 { "" } else { "\n\n" })?;
        }
        Ok(())
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.node.as_deref().map(str::escape_debug), self.line) {
            (Some(node), Some(line)) => write!(f, "node `{node}`, line {line}: ")?,
            (Some(node), None) => write!(f, "node `{node}`: ")?,
            (None, Some(line)) => write!(f, "line {line}: ")?,
            (None, None) => {}
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for PlanError {}

/// The end of a message about an unknown name: the choice that was probably meant, or else the
/// choices themselves if they are few.
pub(crate) fn suggest<'a>(name: &str, choices: impl IntoIterator<Item = &'a str>) -> String {
    const MAX_LISTED: usize = 30;
    let choices: Vec<&str> = choices.into_iter().collect();
    match nearest(name, choices.iter().copied()) {
        Some(choice) => format!("; did you mean `{choice}`?"),
        _ if choices.is_empty() || choices.len() > MAX_LISTED => String::new(),
        _ => format!("; expected `{}`", choices.join("`, `")),
    }
}
