//! `REGEXP` patterns, compiled within a budget.

use std::hash::{Hash, Hasher};

use regex_automata::meta::{BuildError, Regex};
use regex_automata::nfa::thompson::WhichCaptures;
use regex_automata::util::syntax;

use super::limits::{MAX_REGEXP_BYTES, MAX_REGEXP_COMPILED_BYTES};

/// A compiled regular expression. Two are equal when their texts are.
#[derive(Clone, Debug)]
pub struct Regexp {
    pub(super) source: Box<str>,
    regex: Regex,
}

impl Regexp {
    /// Whether some part of `text` matches.
    pub fn matches(&self, text: &str) -> bool {
        self.regex.is_match(text)
    }

    /// The memory that it holds, its fixed parts included.
    pub fn compiled_bytes(&self) -> usize {
        self.regex.memory_usage() + 4096
    }
}

impl PartialEq for Regexp {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl Eq for Regexp {}

impl Hash for Regexp {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.source.hash(state);
    }
}

/// Compiles the patterns of one filter, which share its limits.
#[derive(Default)]
pub struct RegexpCompiler {
    source_bytes: usize,
    compiled_bytes: usize,
}

impl RegexpCompiler {
    /// Compiles one more pattern.
    pub fn compile(&mut self, source: &str) -> Result<Regexp, RegexpError> {
        self.source_bytes += source.len();
        if self.source_bytes > MAX_REGEXP_BYTES {
            return Err(RegexpError::TooLong);
        }
        let config = Regex::config()
            .nfa_size_limit(Some(MAX_REGEXP_COMPILED_BYTES))
            .which_captures(WhichCaptures::Implicit);
        // The compiler recurses, on a stack that a deep filter has already used some of.
        let syntax = syntax::Config::new().nest_limit(64);
        let regex = Regex::builder().configure(config).syntax(syntax).build(source)?;
        let regexp = Regexp { source: source.into(), regex };
        self.compiled_bytes += regexp.compiled_bytes();
        if self.compiled_bytes > MAX_REGEXP_COMPILED_BYTES {
            return Err(RegexpError::TooLarge);
        }
        Ok(regexp)
    }
}

/// Why a pattern was refused.
#[derive(Debug, thiserror::Error)]
pub enum RegexpError {
    #[error("invalid regular expression: {0}")]
    Syntax(String),
    #[error(
        "the filter's regular expressions are longer than the limit of {} KiB",
        MAX_REGEXP_BYTES >> 10
    )]
    TooLong,
    #[error(
        "the filter's regular expressions compile to more than the limit of {} MiB",
        MAX_REGEXP_COMPILED_BYTES >> 20
    )]
    TooLarge,
}

impl From<BuildError> for RegexpError {
    fn from(error: BuildError) -> Self {
        let Some(syntax) = error.syntax_error() else { return Self::TooLarge };
        // The lines before the cause draw the pattern, as our own report will.
        let report = syntax.to_string();
        Self::Syntax(report.rsplit("error: ").next().unwrap_or_default().into())
    }
}
