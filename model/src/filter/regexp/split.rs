//! Cuts a pattern into literals and gaps.
//!
//! This works on the syntax tree as it is written. Translating that expands every class into its
//! ranges, which takes many times as long, and is done once for each distinct piece.

use regex_syntax::ast::parse::ParserBuilder;
use regex_syntax::ast::{AssertionKind, Ast, Flag, Flags, FlagsItemKind, GroupKind};
use smallvec::{SmallVec, smallvec};
use smol_str::SmolStr;

use super::piece::Piece;
use super::{Gap, Part, Regexp, RegexpError};

/// The compiler recurses, on a stack that a deep filter has already used some of.
const MAX_NESTING: u32 = 64;

/// A shorter literal occurs too often to be worth a search, and stays in its gap.
const MIN_LITERAL_BYTES: usize = 3;

/// Each literal takes a pass over the text, so a pattern with more is left whole.
const MAX_LITERALS: usize = 12;

type Literals = SmallVec<[SmolStr; 1]>;

pub(super) fn split(source: &str) -> Result<Regexp, RegexpError> {
    let parsed = ParserBuilder::new().nest_limit(MAX_NESTING).build().parse(source);
    let ast = parsed.map_err(|error| RegexpError::Syntax(error.kind().to_string()))?;
    let mut alternatives: SmallVec<[&[Ast]; 2]> = match &ast {
        Ast::Alternation(alternation) => alternation.asts.iter().map(items).collect(),
        _ => smallvec![items(&ast)],
    };
    let mut splitter = Splitter { source, flags: "", ignores_case: false, parts: Vec::new() };
    if let [Ast::Flags(set), rest @ ..] = alternatives[0]
        && leave_literals_alone(&set.flags)
    {
        splitter.flags = &source[..set.span.end.offset];
        splitter.ignores_case = set.flags.flag_state(Flag::CaseInsensitive) == Some(true);
        alternatives[0] = rest;
    }
    // Flags further on would reach across the cuts.
    let sets_flags = alternatives.iter().copied().flatten().any(|it| matches!(it, Ast::Flags(_)));
    if !sets_flags && alternatives.len() <= MAX_LITERALS {
        alternatives.iter().try_for_each(|items| splitter.alternative(items))?;
    }
    let Splitter { mut parts, mut ignores_case, .. } = splitter;
    if !(1..=MAX_LITERALS).contains(&parts.iter().map(|part| part.literals.len()).sum()) {
        parts = vec![Part { gap: Gap::Piece(Piece::new(source)?), literals: Literals::new() }];
        ignores_case = false;
    }
    Ok(Regexp { source: source.into(), parts: parts.into(), ignores_case })
}

struct Splitter<'a> {
    source: &'a str,
    /// Those at the start of the pattern, as they are written.
    flags: &'a str,
    ignores_case: bool,
    parts: Vec<Part>,
}

impl Splitter<'_> {
    fn alternative(&mut self, items: &[Ast]) -> Result<(), RegexpError> {
        let (mut gap_start, mut at) = (0, 0);
        for run in items
            .chunk_by(|a, b| self.char_of(a).and(self.char_of(b)).is_some())
            .collect::<SmallVec<[_; 8]>>()
        {
            if let Some(literals) = self.literals(run) {
                let gap = self.gap(&items[gap_start..at], gap_start > 0, true)?;
                self.parts.push(Part { gap, literals });
                gap_start = at + run.len();
            }
            at += run.len();
        }
        let gap = self.gap(&items[gap_start..], gap_start > 0, false)?;
        self.parts.push(Part { gap, literals: Literals::new() });
        Ok(())
    }

    /// The texts that a run of characters stands for, or a group of such runs.
    fn literals(&self, run: &[Ast]) -> Option<Literals> {
        let literal = |run: &[Ast]| {
            let text: SmolStr = run.iter().map(|item| self.char_of(item)).collect::<Option<_>>()?;
            (text.len() >= MIN_LITERAL_BYTES).then_some(text)
        };
        let [Ast::Group(group)] = run else { return Some(smallvec![literal(run)?]) };
        match (&group.kind, &*group.ast) {
            (GroupKind::NonCapturing(flags), _) if !flags.items.is_empty() => None,
            (_, Ast::Alternation(all)) => all.asts.iter().map(|it| literal(items(it))).collect(),
            (_, only) => Some(smallvec![literal(items(only))?]),
        }
    }

    fn char_of(&self, item: &Ast) -> Option<char> {
        let Ast::Literal(literal) = item else { return None };
        match self.ignores_case {
            true => literal.c.is_ascii().then(|| literal.c.to_ascii_lowercase()),
            false => Some(literal.c),
        }
    }

    fn gap(&self, items: &[Ast], is_after: bool, is_before: bool) -> Result<Gap, RegexpError> {
        use AssertionKind::{EndLine, EndText, StartLine, StartText};
        let by_text = !self.flags.contains('m');
        let text = match (items, is_after, is_before) {
            ([], true, true) => return Ok(Gap::Nothing),
            ([], true, false) | ([], false, true) => return Ok(Gap::Anything),
            ([Ast::Assertion(anchor)], false, true)
                if anchor.kind == StartText || anchor.kind == StartLine && by_text =>
            {
                return Ok(Gap::Nothing);
            }
            ([Ast::Assertion(anchor)], true, false)
                if anchor.kind == EndText || anchor.kind == EndLine && by_text =>
            {
                return Ok(Gap::Nothing);
            }
            _ => items.first().zip(items.last()).map_or("", |(first, last)| {
                &self.source[first.span().start.offset..last.span().end.offset]
            }),
        };
        match (text, is_after, is_before) {
            (".*", true, true) if matches!(self.flags, "" | "(?i)") => return Ok(Gap::WithinLine),
            (".*", true, false) | (".*", false, true) => return Ok(Gap::Anything),
            _ => {}
        }
        let start = if is_after { r"\A(?s:.)" } else { "" };
        let end = if is_before { r"(?s:.)\z" } else { "" };
        Piece::new(&[self.flags, start, text, end].concat()).map(Gap::Piece)
    }
}

/// What follows one another in `ast`.
fn items(ast: &Ast) -> &[Ast] {
    if let Ast::Concat(concat) = ast { &concat.asts } else { std::slice::from_ref(ast) }
}

fn leave_literals_alone(flags: &Flags) -> bool {
    let matters = |kind: &FlagsItemKind| {
        matches!(kind, FlagsItemKind::Flag(Flag::IgnoreWhitespace | Flag::Unicode))
    };
    !flags.items.iter().any(|item| matters(&item.kind))
}
