//! Which mark is the decimal one in a table's numbers.

use super::layout::Layout;
use crate::input::cell::{Numeral, mark_left_by_groups};
use crate::input::{DecimalMark, Options};

/// How a table writes numbers. Each column has a copy, which its own cells may settle.
#[derive(Clone, Copy)]
pub(super) struct Notation {
    /// The mark that an option names, or that the column's separators of thousands leave.
    pub(super) given: Option<DecimalMark>,
    /// The mark that `1,234` or `1.234` is trusted to have; the other may separate thousands.
    expected: Option<DecimalMark>,
    /// Among commas that delimit, `"1,5"` is as likely a list as a number.
    allows_comma: bool,
}

impl Notation {
    pub(super) fn infer(layout: &Layout, options: &Options) -> Self {
        let allows_comma = layout.delimiter != Some(b',');
        let shows = |mark| {
            layout.data().iter().flat_map(|row| &row.cells).any(|cell| {
                match Numeral::parse(cell, None) {
                    Some(numeral) => numeral.mark == Some(mark) && !numeral.mark_is_doubtful,
                    None => cell.contains(',') && mark_left_by_groups(cell) == Some(mark),
                }
            })
        };
        let expected = match (shows(DecimalMark::Point), allows_comma && shows(DecimalMark::Comma))
        {
            (true, true) => None,
            (false, true) => Some(DecimalMark::Comma),
            (false, false) if layout.delimiter == Some(b';') => Some(DecimalMark::Comma),
            (_, false) => Some(DecimalMark::Point),
        };
        Self { given: options.decimal_mark, expected, allows_comma }
    }

    /// This notation with the mark that the separators of thousands in `cell` leave, if they do.
    pub(super) fn settled_by(self, cell: &str) -> Option<Self> {
        let mark = match mark_left_by_groups(cell) {
            _ if self.given.is_some() => None,
            // Points alone, like plain spaces, also part versions and telephone numbers.
            Some(mark) if cell.contains(',') || self.expected == Some(DecimalMark::Comma) => {
                Some(mark)
            }
            _ if cell.contains(['\u{a0}', '\u{202f}']) => {
                self.expected.filter(|&mark| Numeral::parse(cell, Some(mark)).is_some())
            }
            _ => None,
        };
        mark.map(|mark| Self { given: Some(mark), ..self })
    }

    /// The number in `cell`, if it is surely one in a column that has shown the mark `shown`.
    #[inline]
    pub(super) fn read(self, cell: &str, shown: Option<DecimalMark>) -> Option<Numeral> {
        Numeral::parse(cell, self.given).filter(|numeral| match (numeral.mark, shown) {
            _ if self.given.is_some() => true,
            (None, _) => true,
            (Some(mark), Some(shown)) => mark == shown,
            (Some(DecimalMark::Comma), None) if !self.allows_comma => false,
            (mark, None) => !numeral.mark_is_doubtful || mark == self.expected,
        })
    }
}
