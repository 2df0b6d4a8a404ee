//! A Pratt parser. This file has its loop; `operand` has what starts an expression, `predicate`
//! what compares one, `arguments` the checks on calls, `time` all about times, `lint` the warnings, and `embedded`
//! what queries add.

mod arguments;
mod embedded;
mod lint;
mod operand;
mod predicate;
mod time;

use std::fmt::Display;
use std::mem;
use std::ops::Range;

use smallvec::SmallVec;
use smol_str::SmolStr;

pub use embedded::{Cursor, Notes, Term};

use super::ast::{AttributePath, Call, Comparison, Expr, Literal, Operator};
use super::error::{FilterError, FilterWarning, abridge};
use super::lexer::{Kind, Lexer, Reserved, Token};
use super::limits::MAX_FILTER_DEPTH;
use super::regexp::RegexpReader;

type Result<T> = std::result::Result<T, FilterError>;

/// Parses the whole of `source` as a condition.
pub fn parse_filter(source: &str) -> Result<(Expr, Vec<FilterWarning>)> {
    parse_condition(source).map_err(|error| match lint::topic_hint(source) {
        Some(hint) => error.with_hint(hint),
        None => error,
    })
}

fn parse_condition(source: &str) -> Result<(Expr, Vec<FilterWarning>)> {
    let mut parser = Parser::new(source)?;
    if parser.token.kind == Kind::End {
        let error = parser.error(0..0, "the filter is empty");
        return Err(error.with_hint("write `TRUE` to match every event"));
    }
    let filter = parser.spanned(Precedence::Or)?;
    parser.expect(Kind::End, "`AND`, `OR` or the end of the filter")?;
    if !filter.expr.may_be_boolean() {
        return Err(parser.not_a_condition(&filter));
    }
    Ok((filter.expr, parser.warnings))
}

/// Parses the whole of `source` as a value.
pub fn parse_value(source: &str) -> Result<Expr> {
    let mut parser = Parser::new(source)?;
    let expr = parser.expression(Precedence::Or)?;
    parser.expect(Kind::End, "the end of the expression")?;
    Ok(expr)
}

/// Parses the whole of `source` as a call of any name.
pub fn parse_call(source: &str) -> Result<Call> {
    let mut parser = Parser::new(source)?;
    let name = parser.text(parser.token);
    parser.expect(Kind::Word, "a call such as `count(*)`")?;
    let call = parser.call_of(name)?;
    parser.expect(Kind::End, "the end of the call")?;
    Ok(call)
}

/// Parses the whole of `source` as a path.
pub fn parse_path(source: &str) -> Result<AttributePath> {
    let mut parser = Parser::new(source)?;
    let name = parser.name()?;
    let path = AttributePath { name, steps: parser.steps()? };
    if parser.token.kind != Kind::End {
        let error = parser.unexpected("the end of the path");
        return Err(error.with_hint("put a name with unusual characters in double quotes"));
    }
    Ok(path)
}

/// How tightly an operator binds, loosest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precedence {
    Or,
    And,
    Not,
    Is,
    Compare,
    Concat,
    Sum,
    Product,
    Sign,
    Operand,
}

impl Operator {
    /// Its own precedence, and the least that its right operand can have.
    pub(super) fn precedence(self) -> (Precedence, Precedence) {
        match self {
            Self::Add | Self::Subtract => (Precedence::Sum, Precedence::Product),
            Self::Multiply | Self::Divide | Self::Remainder => {
                (Precedence::Product, Precedence::Sign)
            }
        }
    }
}

/// The tree holds no positions, so they travel beside it for as long as an error may need them.
#[derive(Clone, Debug)]
pub struct Spanned {
    /// The tree.
    pub expr: Expr,
    /// Its place, in bytes.
    pub span: Range<usize>,
}

struct Parser<'a> {
    source: &'a str,
    lexer: Lexer<'a>,
    /// The next token, not yet consumed.
    token: Token,
    /// Where the last consumed token ends.
    consumed: usize,
    /// The number of open calls of `spanned`, which bounds our own stack.
    nesting: usize,
    /// The height of the tallest tree built within the innermost such call, which bounds the stack
    /// of whoever walks the result. A chain like `a + b + c` grows this but not `nesting`.
    height: usize,
    /// The variables of the enclosing quantifiers.
    variables: Vec<SmolStr>,
    regexps: RegexpReader,
    warnings: Vec<FilterWarning>,
    embedding: Option<Box<embedded::Embedding<'a>>>,
}

impl<'a> Parser<'a> {
    fn new(source: &'a str) -> Result<Self> {
        Self::over(source, Lexer::new(source)?)
    }

    #[inline]
    fn over(source: &'a str, mut lexer: Lexer<'a>) -> Result<Self> {
        Ok(Self {
            source,
            token: lexer.next()?,
            lexer,
            consumed: 0,
            nesting: 0,
            height: 0,
            variables: Vec::new(),
            regexps: RegexpReader::default(),
            warnings: Vec::new(),
            embedding: None,
        })
    }

    fn expression(&mut self, loosest: Precedence) -> Result<Expr> {
        Ok(self.spanned(loosest)?.expr)
    }

    /// Parses an expression whose operators bind at least as tightly as `loosest`.
    fn spanned(&mut self, loosest: Precedence) -> Result<Spanned> {
        self.nesting += 1;
        if self.nesting > MAX_FILTER_DEPTH {
            return Err(self.too_deep());
        }
        let sibling_height = mem::take(&mut self.height);
        let start = self.token.start;
        let mut left = Spanned { expr: self.operand()?, span: start..self.consumed };
        while let Some(precedence) = self.infix_precedence().filter(|&next| next >= loosest) {
            left = Spanned { expr: self.infix(left, precedence)?, span: start..self.consumed };
            self.add_level()?;
        }
        self.height = self.height.max(sibling_height);
        self.nesting -= 1;
        Ok(left)
    }

    /// The precedence of the next token, if it can continue an expression.
    #[inline]
    fn infix_precedence(&self) -> Option<Precedence> {
        use Reserved::{And, Between, In, Is, Like, Not, Or};
        Some(match self.token.kind {
            Kind::Reserved(Or) => Precedence::Or,
            Kind::Reserved(And) => Precedence::And,
            Kind::Reserved(Is) => Precedence::Is,
            Kind::Compare(_) | Kind::Reserved(Not | Between | In | Like) => Precedence::Compare,
            Kind::Word if self.at_word("ILIKE") || self.at_word("REGEXP") => Precedence::Compare,
            Kind::Concat => Precedence::Concat,
            Kind::Arithmetic(operator) => operator.precedence().0,
            _ => return None,
        })
    }

    fn infix(&mut self, left: Spanned, precedence: Precedence) -> Result<Expr> {
        match (precedence, self.token.kind) {
            (Precedence::Or, _) => self.chain(left, Reserved::Or, Precedence::And).map(Expr::Or),
            (Precedence::And, _) => self.chain(left, Reserved::And, Precedence::Not).map(Expr::And),
            (Precedence::Is, _) => self.is(left),
            (Precedence::Compare, _) => self.predicate(left),
            (_, Kind::Arithmetic(operator)) => {
                self.advance()?;
                let right = self.expression(operator.precedence().1)?;
                self.arithmetic(operator, [left.expr, right], left.span.start..self.consumed)
            }
            _ => {
                self.advance()?;
                Ok(Expr::Concat(Box::new([left.expr, self.expression(Precedence::Sum)?])))
            }
        }
    }

    /// Gathers all the operands of a chain of `AND` or of `OR`, those in parentheses too.
    fn chain(&mut self, first: Spanned, word: Reserved, each: Precedence) -> Result<Box<[Expr]>> {
        let mut operands = SmallVec::<[Expr; 4]>::new();
        let mut next = first;
        loop {
            match (self.as_condition(next)?, word) {
                (Expr::And(inner), Reserved::And) | (Expr::Or(inner), Reserved::Or) => {
                    operands.extend(inner);
                }
                (operand, _) => operands.push(operand),
            }
            if !self.eat(Kind::Reserved(word))? {
                return Ok(operands.drain(..).collect());
            }
            next = self.spanned(each)?;
        }
    }

    fn condition(&mut self, loosest: Precedence) -> Result<Expr> {
        let parsed = self.spanned(loosest)?;
        self.as_condition(parsed)
    }

    fn as_condition(&self, parsed: Spanned) -> Result<Expr> {
        if parsed.expr.may_be_boolean() || matches!(parsed.expr, Expr::Literal(Literal::Null)) {
            return Ok(parsed.expr);
        }
        Err(self.not_a_condition(&parsed))
    }

    /// Parses `item, item, ...)`.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(Kind::Comma)? {
            items.push(item(self)?);
        }
        self.expect(Kind::Close, "`,` or `)`")?;
        Ok(items)
    }

    /// Accounts for a node above all that the current expression has built.
    #[inline]
    fn add_level(&mut self) -> Result<()> {
        self.height += 1;
        if self.height > MAX_FILTER_DEPTH { Err(self.too_deep()) } else { Ok(()) }
    }

    /// Consumes the next token.
    #[inline]
    fn advance(&mut self) -> Result<Token> {
        self.consumed = self.token.end;
        Ok(mem::replace(&mut self.token, self.lexer.next()?))
    }

    #[inline]
    fn eat(&mut self, kind: Kind) -> Result<bool> {
        if self.token.kind != kind {
            return Ok(false);
        }
        self.advance().map(|_| true)
    }

    #[inline]
    fn expect(&mut self, kind: Kind, expected: &str) -> Result<()> {
        if self.eat(kind)? { Ok(()) } else { Err(self.unexpected(expected)) }
    }

    fn at_word(&self, word: &str) -> bool {
        self.token.kind == Kind::Word && self.text(self.token).eq_ignore_ascii_case(word)
    }

    fn eat_word(&mut self, word: &str) -> Result<bool> {
        Ok(self.at_word(word) && self.eat(Kind::Word)?)
    }

    fn expect_word(&mut self, word: &str) -> Result<()> {
        if self.eat_word(word)? { Ok(()) } else { Err(self.unexpected(&format!("`{word}`"))) }
    }

    #[inline]
    fn text(&self, token: Token) -> &'a str {
        &self.source[token.span()]
    }

    fn error(&self, span: Range<usize>, message: impl Display) -> FilterError {
        FilterError::new(self.source, span, message)
    }

    #[cold]
    fn unexpected(&self, expected: &str) -> FilterError {
        if self.token.kind == Kind::End {
            let message = format!("expected {expected}, but the {} ends", self.lexer.subject());
            return self.error(self.consumed..self.consumed, message);
        }
        let found = abridge(self.text(self.token));
        let error = self.error(self.token.span(), format!("expected {expected}, found `{found}`"));
        let before = &self.source[..self.token.start];
        match self.token.kind {
            Kind::Word if before.ends_with('\'') => {
                error.with_hint("a quote inside text is written twice, as in 'O''Neil'")
            }
            Kind::Word if found.eq_ignore_ascii_case("contains") => error
                .with_hint("write `name LIKE '%text%'` for text, or `'x' IN name` for an array"),
            Kind::Compare(Comparison::Eq | Comparison::Lt | Comparison::Gt)
                if before.ends_with('=') =>
            {
                error.with_hint("the comparisons are `=`, `<>`, `<`, `<=`, `>` and `>=`")
            }
            Kind::Number(_) if found.starts_with('.') => {
                error.with_hint("write `a[0]` for an element, or `a.\"0\"` for a name")
            }
            Kind::OpenBracket => error.with_hint("a list goes in parentheses: `x IN (1, 2)`"),
            _ => error,
        }
    }

    #[cold]
    fn not_a_condition(&self, parsed: &Spanned) -> FilterError {
        let text = abridge(&self.source[parsed.span.clone()]);
        let message = match parsed.expr.known_type() {
            Some(found) => format!("`{text}` is {found}, not a condition"),
            None => format!("`{text}` is not a condition"),
        };
        self.error(parsed.span.clone(), message).with_hint(match parsed.expr {
            Expr::Concat(_) => CONCAT_HINT,
            Expr::Literal(_) => "a condition looks like `price > 10` or `zone IN ('eu', 'us')`",
            _ => "compare it with something",
        })
    }

    #[cold]
    fn too_deep(&self) -> FilterError {
        let subject = self.lexer.subject();
        let message =
            format!("the {subject} nests deeper than the limit of {MAX_FILTER_DEPTH} levels");
        self.error(self.token.span(), message)
            .with_hint("a chain of `AND` or `OR` without parentheses is one level, however long")
    }
}

const CONCAT_HINT: &str = "`||` joins text; write `OR` for either of two conditions";
