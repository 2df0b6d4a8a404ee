//! Lets the grammar of queries use this parser for its expressions.
//!
//! A query's expressions can hold a few [`Term`]s that filters cannot. Those are kept in a list
//! beside the tree, which has a placeholder for each, so that no user of filters meets them.

use std::ops::Range;

use smol_str::SmolStr;

use super::{Parser, Precedence, Result, Spanned};
use crate::filter::ast::{AttributePath, Call, EnvelopeName, Expr, Operator, Step};
use crate::filter::error::{FilterError, FilterWarning, abridge};
use crate::filter::lexer::{Kind, Lexer, Token};

/// A position in a query. Tokens are named by their text, in any case.
pub struct Cursor<'a>(Parser<'a>);

/// A part of an expression that only a query can have.
#[derive(Clone, Debug, PartialEq)]
pub enum Term {
    /// A call of one of the names given to [`Cursor::new`].
    Call(Call),
    /// `alias.$time` and the like.
    Envelope(SmolStr, EnvelopeName),
}

/// What the trees of a query leave out.
#[derive(Debug, Default)]
pub struct Notes {
    /// What looks like a mistake.
    pub warnings: Vec<FilterWarning>,
    terms: Vec<(Term, Range<usize>)>,
    /// Each path and envelope name, with its place and the number of calls around it.
    mentions: Vec<(Expr, Range<usize>, usize)>,
}

pub(super) struct Embedding<'a> {
    pub(super) calls: &'a [&'a str],
    open_calls: usize,
    notes: Notes,
}

impl<'a> Cursor<'a> {
    /// Starts at the first token. `calls` are the lower-case names that the query's own grammar
    /// allows besides the scalar functions.
    pub fn new(source: &'a str, calls: &'a [&'a str]) -> Result<Self> {
        let mut parser = Parser::over(source, Lexer::for_query(source)?)?;
        let embedding = Embedding { calls, open_calls: 0, notes: Notes::default() };
        parser.embedding = Some(Box::new(embedding));
        Ok(Self(parser))
    }

    /// The text of the token `ahead` places after the next one; empty if there is none.
    pub fn peek(&self, ahead: usize) -> &'a str {
        let mut lexer = self.0.lexer.clone();
        let token = (0..ahead).try_fold(self.0.token, |_, _| lexer.next());
        token.map_or("", |token| self.0.text(token))
    }

    /// Whether `token` is next.
    pub fn at(&self, token: &str) -> bool {
        self.peek(0).eq_ignore_ascii_case(token)
    }

    /// Whether a quoted name or a word that is not reserved is next.
    pub fn at_name(&self) -> bool {
        matches!(self.0.token.kind, Kind::Word | Kind::QuotedName)
    }

    /// Consumes `token` if it is next.
    pub fn eat(&mut self, token: &str) -> Result<bool> {
        Ok(self.at(token) && self.0.eat(self.0.token.kind)?)
    }

    /// Consumes `token`, which must be next.
    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token)? { Ok(()) } else { Err(self.unexpected(&format!("`{token}`"))) }
    }

    /// Consumes a name.
    pub fn name(&mut self) -> Result<SmolStr> {
        self.0.name()
    }

    /// Consumes an expression.
    pub fn expression(&mut self) -> Result<Spanned> {
        self.0.spanned(Precedence::Or)
    }

    /// Consumes an expression that can be true or false.
    pub fn condition(&mut self) -> Result<Spanned> {
        let parsed = self.expression()?;
        if parsed.expr.may_be_boolean() { Ok(parsed) } else { Err(self.0.not_a_condition(&parsed)) }
    }

    /// The place of the next token.
    pub fn span(&self) -> Range<usize> {
        self.0.token.span()
    }

    /// The place from `start` to the last consumed token.
    pub fn span_from(&self, start: usize) -> Range<usize> {
        start..self.0.consumed
    }

    /// The error for a next token that is not the `expected` one.
    pub fn unexpected(&self, expected: &str) -> FilterError {
        self.0.unexpected(expected)
    }

    /// Demands the end of the text.
    pub fn finish(mut self) -> Result<Notes> {
        self.0.expect(Kind::End, "the end of the query")?;
        let notes = self.0.embedding.map(|embedding| embedding.notes).unwrap_or_default();
        Ok(Notes { warnings: self.0.warnings, ..notes })
    }
}

impl Notes {
    /// The term for which `node` stands, and its place.
    pub fn term(&self, node: &Expr) -> Option<(&Term, Range<usize>)> {
        let Expr::Variable(path) = node else { return None };
        let [PLACEHOLDER, Step::Index(index)] = *path.steps else { return None };
        self.terms.get(index).map(|(term, span)| (term, span.clone()))
    }

    /// The place of a leaf of the expression at `within`, or else all of that.
    pub fn place(&self, leaf: &Expr, within: &Range<usize>) -> Range<usize> {
        let mentions = self.mentions.iter();
        let outermost = mentions
            .filter(|(mentioned, span, _)| mentioned == leaf && within.contains(&span.start))
            .min_by_key(|(.., open_calls)| open_calls);
        let term = self.term(leaf).map(|(_, span)| span);
        term.unwrap_or_else(|| outermost.map_or(within, |(_, span, _)| span).clone())
    }
}

/// No array is this long.
const PLACEHOLDER: Step = Step::Index(usize::MAX);

impl Parser<'_> {
    /// Parses `[DISTINCT] argument, ...` or `*` in parentheses.
    pub(super) fn call_of(&mut self, name: &str) -> Result<Call> {
        self.expect(Kind::Open, "`(`")?;
        // Otherwise `distinct` is an attribute.
        let is_distinct = self.at_word("DISTINCT")
            && !matches!(self.lexer.clone().next()?.kind, Kind::Close | Kind::Comma | Kind::Dot)
            && self.eat(Kind::Word)?;
        let is_star = !is_distinct && self.eat(Kind::Arithmetic(Operator::Multiply))?;
        let arguments = if is_star || self.token.kind == Kind::Close {
            self.expect(Kind::Close, "`)`")?;
            Vec::new()
        } else {
            self.list(|parser| parser.expression(Precedence::Or))?
        };
        Ok(Call { name: name.to_lowercase(), is_distinct, arguments })
    }

    /// The operand at a word, a quoted name or an envelope name, in a query.
    #[cold]
    pub(super) fn embedded_operand(&mut self) -> Result<Expr> {
        let start = self.token.start;
        if let Some(term) = self.term()?
            && let Some(Embedding { notes, .. }) = self.embedding.as_deref_mut()
        {
            let steps = Box::new([PLACEHOLDER, Step::Index(notes.terms.len())]);
            notes.terms.push((term, start..self.consumed));
            return Ok(Expr::Variable(Box::new(AttributePath { name: "".into(), steps })));
        }
        let expr = self.named_operand()?;
        if let Expr::Path(_) | Expr::Envelope(_) = expr
            && let Some(Embedding { notes, open_calls, .. }) = self.embedding.as_deref_mut()
        {
            notes.mentions.push((expr.clone(), start..self.consumed, *open_calls));
        }
        Ok(expr)
    }

    fn term(&mut self) -> Result<Option<Term>> {
        let (first, mut ahead) = (self.token, self.lexer.clone());
        let calls = self.embedding.as_ref().map_or(&[][..], |embedding| embedding.calls);
        Ok(Some(match ahead.next()?.kind {
            Kind::Open if calls.iter().any(|name| self.at_word(name)) => self.call_term(first)?,
            Kind::Dot
                if first.kind != Kind::EnvelopeName && ahead.next()?.kind == Kind::EnvelopeName =>
            {
                let alias = self.name()?;
                self.advance()?;
                Term::Envelope(alias, self.envelope_name()?)
            }
            Kind::Word | Kind::Number(_) | Kind::Arithmetic(Operator::Multiply)
                if self.at_word("SELECT")
                    && self.source[..first.start].trim_end().ends_with('(') =>
            {
                return Err(self.error(first.span(), "subqueries are not supported").with_hint(
                    "publish the inner query's rows, or chain the steps in a pipeline file",
                ));
            }
            _ => return Ok(None),
        }))
    }

    fn call_term(&mut self, name: Token) -> Result<Term> {
        self.advance()?;
        self.embedding.iter_mut().for_each(|embedding| embedding.open_calls += 1);
        let call = self.call_of(self.text(name))?;
        self.embedding.iter_mut().for_each(|embedding| embedding.open_calls -= 1);
        let is_bound = |node: &Expr| matches!(node, Expr::Variable(path) if self.variables.contains(&path.name));
        if call.arguments.iter().any(|argument| argument.contains(is_bound)) {
            let message =
                format!("`{}` cannot use the variable of ANY or EVERY", abridge(self.text(name)));
            return Err(self.error(name.start..self.consumed, message));
        }
        Ok(Term::Call(call))
    }
}
