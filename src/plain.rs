//! Text that came from other clients, made harmless to a terminal.

/// Spells out each character that could move the cursor, start an escape sequence or reorder a line.
pub fn plain(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        match c.is_control() || reorders {
            true => shown.extend(c.escape_default()),
            false => shown.push(c),
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_terminal_would_obey_is_spelt_out() {
        for (text, shown) in [
            (r#""größe" = 'a\b'"#, r#""größe" = 'a\b'"#),
            ("a\r\nb", r"a\r\nb"),
            ("\x1b[2J\u{9b}", r"\u{1b}[2J\u{9b}"),
            ("\u{202e}cba", r"\u{202e}cba"),
        ] {
            assert_eq!(plain(text), shown);
        }
    }
}
