//! What starts an expression: literals, paths, prefix operators, calls and bracketed forms.

use smol_str::SmolStr;

use super::{Parser, Precedence, Result};
use crate::Number;
use crate::filter::arithmetic;
use crate::filter::ast::{
    AttributePath, Case, CastType, EnvelopeName, Expr, Function, Literal, Operator, Quantified,
    Step,
};
use crate::filter::error::{FilterError, abridge};
use crate::filter::lexer::{DASHES_HINT, Kind, Reserved, Token, unquote};
use crate::filter::limits::MAX_QUANTIFIER_DEPTH;

impl Parser<'_> {
    pub(super) fn operand(&mut self) -> Result<Expr> {
        let token = self.token;
        let expr = match token.kind {
            Kind::Word | Kind::QuotedName | Kind::EnvelopeName => match self.embedding {
                None => self.named_operand()?,
                Some(_) => self.embedded_operand()?,
            },
            Kind::Number(number) => self.literal(Literal::Number(number))?,
            Kind::String => self.literal(Literal::String(unquote(self.text(token))))?,
            Kind::Reserved(Reserved::True) => self.literal(Literal::Bool(true))?,
            Kind::Reserved(Reserved::False) => self.literal(Literal::Bool(false))?,
            Kind::Reserved(Reserved::Null) => self.literal(Literal::Null)?,
            Kind::Reserved(Reserved::Not) => self.not()?,
            Kind::Reserved(Reserved::Case) => self.case()?,
            Kind::Arithmetic(sign @ (Operator::Add | Operator::Subtract)) => self.signed(sign)?,
            Kind::Open => return self.parenthesised(),
            _ => return Err(self.not_an_operand()),
        };
        self.add_level()?;
        Ok(expr)
    }

    #[inline]
    pub(super) fn named_operand(&mut self) -> Result<Expr> {
        match self.token.kind {
            Kind::Word => self.word(),
            Kind::EnvelopeName => self.envelope_name().map(Expr::Envelope),
            _ => self.name().and_then(|name| self.path(name)),
        }
    }

    /// A name where nothing else can stand, so that even a reserved word is one.
    pub(super) fn name(&mut self) -> Result<SmolStr> {
        let name = match self.token.kind {
            Kind::Word | Kind::Reserved(_) => self.text(self.token).into(),
            Kind::QuotedName => unquote(self.text(self.token)),
            _ => {
                let hint = "put a name with unusual characters in double quotes";
                return Err(self.unexpected("a name").with_hint(hint));
            }
        };
        self.advance()?;
        Ok(name)
    }

    pub(super) fn steps(&mut self) -> Result<Box<[Step]>> {
        let mut steps = Vec::new();
        loop {
            if self.eat(Kind::Dot)? {
                steps.push(Step::Name(self.name()?));
            } else if self.eat(Kind::OpenBracket)? {
                steps.push(self.subscript()?);
            } else {
                return Ok(steps.into());
            }
        }
    }

    fn subscript(&mut self) -> Result<Step> {
        let step = match self.token.kind {
            Kind::Number(Number::Int(index)) => Step::Index(index.try_into().unwrap_or(usize::MAX)),
            Kind::String => Step::Name(unquote(self.text(self.token))),
            _ => {
                let hint = "to test all elements, write `ANY i IN items SATISFIES i.n > 0 END`";
                return Err(self.unexpected("an index from 0").with_hint(hint));
            }
        };
        self.advance()?;
        self.expect(Kind::CloseBracket, "`]`")?;
        Ok(step)
    }

    fn literal(&mut self, literal: Literal) -> Result<Expr> {
        self.advance()?;
        Ok(Expr::Literal(literal))
    }

    /// A word starts a path unless what follows it could not follow a path.
    fn word(&mut self) -> Result<Expr> {
        let token = self.advance()?;
        let word = self.text(token);
        let is = |keyword: &str| word.eq_ignore_ascii_case(keyword);
        match self.token.kind {
            Kind::Open if is("CAST") => self.cast(),
            Kind::Open => self.call(token),
            Kind::String if is("TIMESTAMP") => self.timestamp(),
            Kind::String | Kind::Number(_) if is("INTERVAL") => self.interval(token.start),
            Kind::Word | Kind::QuotedName
                if (is("ANY") || is("EVERY")) && self.at_variable()? =>
            {
                self.quantified(token, is("EVERY"))
            }
            _ => self.path(word.into()),
        }
    }

    fn at_variable(&self) -> Result<bool> {
        Ok(!self.at_word("END") && self.lexer.clone().next()?.kind == Kind::Reserved(Reserved::In))
    }

    #[inline]
    fn path(&mut self, name: SmolStr) -> Result<Expr> {
        let path = AttributePath { name, steps: self.steps()? };
        if self.variables.contains(&path.name) {
            return Ok(Expr::Variable(Box::new(path)));
        }
        Ok(Expr::Path(path))
    }

    pub(super) fn envelope_name(&mut self) -> Result<EnvelopeName> {
        let token = self.advance()?;
        let text = self.text(token);
        let name = EnvelopeName::ALL.into_iter().find(|name| name.name() == text);
        name.ok_or_else(|| {
            let known = EnvelopeName::ALL.map(EnvelopeName::name).join(", ");
            self.error(token.span(), format!("the envelope has no `{}`", abridge(text))).with_hint(
                format!("it has {known}; put an attribute that starts with `$` in double quotes"),
            )
        })
    }

    fn parenthesised(&mut self) -> Result<Expr> {
        let open = self.advance()?;
        let inner = self.expression(Precedence::Or)?;
        if self.token.kind == Kind::End {
            return Err(self.error(open.span(), "this parenthesis is never closed"));
        }
        self.expect(Kind::Close, "`)`")?;
        Ok(inner)
    }

    fn not(&mut self) -> Result<Expr> {
        self.advance_past_prefix()?;
        Ok(Expr::Not(Box::new(self.condition(Precedence::Not)?)))
    }

    fn signed(&mut self, sign: Operator) -> Result<Expr> {
        let at = self.advance()?.start;
        if sign == Operator::Subtract && self.source[..at].ends_with('-') {
            self.warn(at - 1..at + 1, "this `--` is read as two minus signs".into(), DASHES_HINT);
        }
        let number = |number| Expr::Literal(Literal::Number(number));
        Ok(match (sign, self.expression(Precedence::Sign)?) {
            (Operator::Subtract, Expr::Literal(Literal::Number(n))) => {
                number(arithmetic::negate(n))
            }
            (Operator::Subtract, operand) => Expr::Negate(Box::new(operand)),
            (_, Expr::Literal(Literal::Number(n))) => number(n),
            (_, operand) if operand.is_interval() => operand,
            (_, operand) => Expr::Arithmetic(sign, Box::new([number(Number::Int(0)), operand])),
        })
    }

    fn cast(&mut self) -> Result<Expr> {
        self.advance()?;
        let value = self.expression(Precedence::Or)?;
        self.expect_word("AS")?;
        let Some(to) = CastType::from_name(self.text(self.token)) else {
            let hint = "the types are string, int, float, bool and time";
            return Err(self.unexpected("a type").with_hint(hint));
        };
        if self.eat_word("DOUBLE")? {
            self.eat_word("PRECISION")?;
        } else {
            self.advance()?;
        }
        let cast = match to {
            CastType::Time => self.time_cast(value)?,
            _ => Expr::Cast(Box::new(value), to),
        };
        self.expect(Kind::Close, "`)`")?;
        Ok(cast)
    }

    fn call(&mut self, name: Token) -> Result<Expr> {
        let is_named = |function: &Function| self.text(name).eq_ignore_ascii_case(function.name());
        let function = Function::ALL.into_iter().find(is_named);
        let function = function.ok_or_else(|| self.unknown_function(name))?;
        self.advance()?;
        let arguments = match self.eat(Kind::Close)? {
            true => Vec::new(),
            false => self.list(|parser| parser.spanned(Precedence::Or))?,
        };
        self.check_arguments(name.start..self.consumed, function, &arguments)?;
        Ok(Expr::Call(function, arguments.into_iter().map(|argument| argument.expr).collect()))
    }

    fn case(&mut self) -> Result<Expr> {
        let start = self.token.start;
        self.advance_past_prefix()?;
        let has_subject = !self.at_word("WHEN");
        // The subject, if there is one, and then each `WHEN`.
        let mut compared =
            Vec::from_iter(has_subject.then(|| self.expression(Precedence::Or)).transpose()?);
        let mut results = Vec::new();
        while results.is_empty() || self.at_word("WHEN") {
            self.expect_word("WHEN")?;
            let when = self.spanned(Precedence::Or)?;
            let when =
                if has_subject { self.as_comparand(when)? } else { self.as_condition(when)? };
            self.expect_word("THEN")?;
            compared.push(when);
            results.push(self.expression(Precedence::Or)?);
        }
        let otherwise = match self.eat_word("ELSE")? {
            true => self.expression(Precedence::Or)?,
            false => Expr::Literal(Literal::Null),
        };
        self.expect_word("END")?;
        if has_subject {
            self.compare_times(&mut compared, false, start..self.consumed)?;
        }
        let subject = has_subject.then(|| compared.remove(0));
        let branches = compared.into_iter().zip(results).map(Into::into).collect();
        Ok(Expr::Case(Box::new(Case { subject, branches, otherwise })))
    }

    fn quantified(&mut self, keyword: Token, every: bool) -> Result<Expr> {
        if self.variables.len() == MAX_QUANTIFIER_DEPTH {
            let message = format!(
                "ANY and EVERY nest deeper than the limit of {MAX_QUANTIFIER_DEPTH} levels"
            );
            return Err(self.error(keyword.span(), message));
        }
        let variable = self.name()?;
        self.expect(Kind::Reserved(Reserved::In), "`IN`")?;
        let array = self.array()?;
        self.expect_word("SATISFIES")?;
        self.variables.push(variable.clone());
        let condition = self.condition(Precedence::Or)?;
        self.variables.pop();
        self.expect_word("END")?;
        Ok(Expr::Quantified(Box::new(Quantified { every, variable, array, condition })))
    }

    /// Consumes `NOT` or `CASE`, unless it is plainly meant as a name.
    fn advance_past_prefix(&mut self) -> Result<()> {
        let word = self.advance()?;
        if let Kind::Compare(_) | Kind::Dot = self.token.kind {
            let message = format!("`{}` is a reserved word", self.text(word));
            return Err(self.with_quoting_hint(self.error(word.span(), message), word));
        }
        Ok(())
    }

    #[cold]
    fn not_an_operand(&self) -> FilterError {
        match self.token.kind {
            Kind::Param if self.embedding.is_none() => {
                let message = format!("`{}` has no value", abridge(self.text(self.token)));
                self.error(self.token.span(), message)
                    .with_hint("write the value here, or supply it with `Filter::with_params`")
            }
            Kind::Reserved(_) => self.with_quoting_hint(self.unexpected("a value"), self.token),
            Kind::Arithmetic(Operator::Multiply) if self.consumed == 0 => {
                self.unexpected("a value").with_hint("write `TRUE` to match every event")
            }
            _ => self.unexpected("a value"),
        }
    }

    fn with_quoting_hint(&self, error: FilterError, reserved: Token) -> FilterError {
        error.with_hint(format!("for an attribute of that name, write \"{}\"", self.text(reserved)))
    }

    #[cold]
    fn unknown_function(&self, name: Token) -> FilterError {
        let text = abridge(self.text(name));
        let error = self.error(name.span(), format!("there is no function `{text}`"));
        if text.eq_ignore_ascii_case("now") {
            return error.with_hint(
                "a filter must give the same answer on every broker and in replay; compare with a \
                 fixed TIMESTAMP '...'",
            );
        }
        let mut names: Vec<&str> = Function::ALL.map(Function::name).into();
        names.extend(self.embedding.iter().flat_map(|embedding| embedding.calls));
        error.with_hint(format!("the functions are {}", names.join(", ")))
    }
}
