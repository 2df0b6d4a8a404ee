//! What text looks like at a glance, whether or not it can be read as a time.

/// Where the year stands in text that begins like a date.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Look {
    /// As in `2026-10-32 25:00`.
    YearFirst,
    /// As in `27.03.2026`, `3/27/26 9:05` or `27/Mar/2026`.
    YearLast,
}

impl Look {
    pub fn of(text: &str) -> Option<Self> {
        let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
        let first = digits(text);
        let separator = text[first..].chars().next().filter(|it| "-/.".contains(*it))?;
        let (middle, rest) = text[first + 1..].split_once(separator)?;
        let (last, rest) = rest.split_at(digits(rest));
        let is_middle = match middle.len() {
            1 | 2 => digits(middle) == middle.len(),
            3 => is_month(middle.as_bytes()),
            _ => false,
        };
        match (first, last.len()) {
            _ if !is_middle || rest.starts_with(separator) => None,
            (4, 1 | 2) => Some(Self::YearFirst),
            (1 | 2, 4) => Some(Self::YearLast),
            // Without a time of day, this could as well be a version.
            (1 | 2, 2) if rest.starts_with(' ') && rest.contains(':') => Some(Self::YearLast),
            _ => None,
        }
    }
}

/// Whether text begins as the spellings with a named month do. Reading those is slow, and this
/// spares nearly all other text.
#[inline]
pub(super) fn may_name_month(text: &str) -> bool {
    match text.as_bytes() {
        bytes if bytes.len() < 10 => false,
        [b'0'..=b'9', b' ' | b'-' | b'/', rest @ ..]
        | [b'0'..=b'9', b'0'..=b'9', b' ' | b'-' | b'/', rest @ ..] => is_month(rest),
        bytes => (is_month(bytes) || is_weekday(bytes)) && bytes.iter().any(u8::is_ascii_digit),
    }
}

#[inline]
fn is_month(text: &[u8]) -> bool {
    begins_with_one_of(text, b"janfebmaraprmayjunjulaugsepoctnovdec")
}

#[inline]
fn is_weekday(text: &[u8]) -> bool {
    begins_with_one_of(text, b"montuewedthufrisatsun")
}

/// `names` are of three small letters each.
#[inline]
fn begins_with_one_of(text: &[u8], names: &[u8]) -> bool {
    let start = text.first_chunk::<3>().map(|start| start.map(|byte| byte | 0x20));
    start.is_some_and(|start| names.as_chunks().0.contains(&start))
}
