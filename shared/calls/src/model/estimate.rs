//! The most tokens that a prompt is likely to have, for reserving its cost. No tokenizer fits every
//! model, so this errs high: by about half, for prose.

use super::ToolCall;
use super::media::{Media, Source};
use super::message::Part;
use super::prompt::Prompt;

/// What a provider puts around each part, and before a list of tools.
const FRAME: u64 = 10;
const TOOLS_PREAMBLE: u64 = 600;
/// An image at the highest resolution that providers keep.
const IMAGE: u64 = 5000;
const LINKED_PDF: u64 = 50_000;
const BASE64_IN_A_PDFS_TOKEN: u64 = 10;

impl Prompt {
    pub fn most_input_tokens(&self) -> u64 {
        let parts = self.messages().iter().flat_map(|message| &message.parts).map(of_part);
        let tools = self.tools.iter().map(|tool| {
            let about = tool.description.as_deref().unwrap_or_default();
            of_text(&tool.name) + of_text(about) + of_text(&tool.schema.to_string())
        });
        let format = self.format_instruction().map(|text| of_text(&text));
        let preamble = if self.tools.is_empty() { FRAME } else { TOOLS_PREAMBLE };
        let all = preamble + parts.chain(tools).chain(format).map(|it| it + FRAME).sum::<u64>();
        // A longer prompt is refused, which is free.
        all.min(self.model.listing.and_then(|it| it.context).unwrap_or(all))
    }
}

fn of_part(part: &Part) -> u64 {
    match part {
        Part::Text(text) => of_text(text),
        Part::Media(media) => of_file(media),
        Part::ToolCall(ToolCall { id, name, arguments }) => {
            of_text(id) + of_text(name) + of_text(&arguments.to_string())
        }
        Part::ToolResult(result) => {
            let files: u64 = result.files.iter().map(of_file).sum();
            of_text(&result.call.id) + of_text(result.content()) + files
        }
        // Sealed thinking is billed as the text that it stands for.
        Part::Native(native) => native.to_string().len() as u64 / 3,
    }
}

fn of_file(file: &Media) -> u64 {
    match &file.source {
        _ if !file.is_pdf() => IMAGE,
        Source::Base64(bytes) => (bytes.len() as u64 / BASE64_IN_A_PDFS_TOKEN).max(IMAGE),
        Source::Link(_) => LINKED_PDF,
    }
}

/// A token for every three letters of a word, with the space before it. Digits, signs and capitals
/// may each be one, and a character of another script more.
fn of_text(text: &str) -> u64 {
    let (mut tokens, mut letters_left) = (0, 0);
    for c in text.chars() {
        if c.is_ascii_lowercase() && letters_left > 0 {
            letters_left -= 1;
            continue;
        }
        tokens += (c.len_utf8() as u64 - 1).max(1);
        letters_left = match c {
            ' ' => 3,
            _ if c.is_ascii_alphabetic() => 2,
            _ => 0,
        };
    }
    tokens
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_count_for_less_than_ids_and_other_scripts() {
        assert_eq!(["Ask the agent", "A7F3-09", "注文"].map(of_text), [4, 7, 4]);
    }
}
