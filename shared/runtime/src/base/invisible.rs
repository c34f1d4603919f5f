//! Characters that cannot be seen, or that reorder the text around them.

use std::borrow::Cow;

use icu_properties::CodePointSetData;
use icu_properties::props::DefaultIgnorableCodePoint;

const JOINER: char = '\u{200d}';
const EMOJI_STYLE: char = '\u{fe0f}';

fn is_invisible(letter: char) -> bool {
    let is_blank = || {
        matches!(letter, '\u{2028}' | '\u{2029}' | '\u{2800}' | '\u{fff9}'..='\u{fffb}')
            || CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(letter)
    };
    letter.is_control() && !matches!(letter, '\n' | '\r' | '\t') || !letter.is_ascii() && is_blank()
}

/// Emoji and some scripts need a joiner or a variation selector after a character of their own.
fn shapes_its_neighbour(before: char, letter: char) -> bool {
    let is_shaping = matches!(letter, '\u{200c}' | JOINER | '\u{fe0e}' | EMOJI_STYLE);
    is_shaping && !before.is_ascii() && !is_invisible(before)
        || (before, letter) == (EMOJI_STYLE, JOINER)
}

/// Writes each as JSON's escape for it, so JSON text keeps its meaning. Borrowed if there is none.
pub fn reveal_invisible(text: &str) -> Cow<'_, str> {
    let pairs = || [' '].into_iter().chain(text.chars()).zip(text.chars());
    let is_hidden =
        |(before, letter)| is_invisible(letter) && !shapes_its_neighbour(before, letter);
    if !pairs().any(is_hidden) {
        return text.into();
    }
    let written = |pair @ (_, letter): (char, char)| match is_hidden(pair) {
        true => letter.encode_utf16(&mut [0; 2]).iter().map(|it| format!("\\u{it:04x}")).collect(),
        false => letter.to_string(),
    };
    pairs().map(written).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_shown_plainly_and_reads_back_the_same() {
        let text = "\u{202e}005$\u{202c} \u{e0041}\u{200b}\u{9b} שלום 👩‍💻";
        let json = serde_json::to_string(text).unwrap();
        let shown = reveal_invisible(&json);
        assert_eq!(shown, r#""\u202e005$\u202c \udb40\udc41\u200b\u009b שלום 👩‍💻""#);
        assert_eq!(serde_json::from_str::<String>(&shown).unwrap(), text);
    }

    #[test]
    fn fillers_and_stray_selectors_are_shown_and_those_that_shape_text_are_not() {
        let hidden = "a\u{3164}\u{34f}\u{2800}\u{e0100}b\u{fe0f}c\u{200d}";
        assert_eq!(reveal_invisible(hidden), r"a\u3164\u034f\u2800\udb40\udd00b\ufe0fc\u200d");
        for text in ["❤\u{fe0f}\u{200d}🔥", "می\u{200c}خواهم"] {
            assert_eq!(reveal_invisible(text), text);
        }
    }
}
