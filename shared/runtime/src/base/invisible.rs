//! Characters that cannot be seen, or that reorder the text around them.

use std::borrow::Cow;

/// Joiners and variation selectors are left alone, since emoji and some scripts need them.
fn is_invisible(letter: char) -> bool {
    let is_format = matches!(
        letter,
        '\u{ad}' | '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e007f}'
    );
    is_format || letter.is_control() && !matches!(letter, '\n' | '\r' | '\t')
}

/// Writes each as JSON's escape for it, so JSON text keeps its meaning. Borrowed if there is none.
pub fn reveal_invisible(text: &str) -> Cow<'_, str> {
    if !text.contains(is_invisible) {
        return text.into();
    }
    let written = |letter: char| match is_invisible(letter) {
        true => letter.encode_utf16(&mut [0; 2]).iter().map(|it| format!("\\u{it:04x}")).collect(),
        false => letter.to_string(),
    };
    text.chars().map(written).collect()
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
}
