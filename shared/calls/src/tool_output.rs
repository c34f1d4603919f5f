//! What a finished tool call gives a model.

use serde_json::Value;

use crate::file::{decode, is_text, quote, read_by_models, sniff};
use crate::json::object;

/// So much of a file's Base64 tells its kind.
const SNIFFED: usize = 32;

#[derive(Debug, Default, PartialEq)]
pub struct ToolOutput {
    pub lines: Vec<String>,
    /// Images and PDFs, each as `{raw or url, mediaType, filename?}`.
    pub files: Vec<Value>,
    pub is_error: bool,
}

pub(crate) enum File<'a> {
    Base64(&'a str),
    Url(&'a str),
}

impl ToolOutput {
    pub fn of(text: String) -> Self {
        Self { lines: vec![text], ..Self::default() }
    }

    pub fn text(&self) -> Result<String, String> {
        let text = self.lines.join("\n");
        if self.is_error { Err(text) } else { Ok(text) }
    }

    /// Every file gets a line, so that the model also knows of one that it cannot read.
    pub(crate) fn add_file(&mut self, file: File, media_type: Option<&str>, name: Option<&str>) {
        let mut media_type = media_type;
        if let File::Base64(encoded) = file {
            let text_type = media_type.and_then(|it| it.parse().ok()).filter(is_text);
            let text = text_type.and_then(|it| quote(&decode(encoded).ok()?, &it, name).ok());
            if let Some(text) = text {
                return self.lines.push(text);
            }
            let head = encoded.get(..SNIFFED).unwrap_or(encoded);
            media_type = decode(head).ok().and_then(|bytes| sniff(&bytes)).or(media_type);
        }
        let (key, source, link) = match file {
            File::Base64(bytes) => ("raw", bytes, None),
            File::Url(url) => ("url", url, Some(url).filter(|url| !url.starts_with("data:"))),
        };
        // Providers fetch no other kind of link.
        let is_reachable = link.is_none_or(|url| url.starts_with("https://"));
        let sent_as = media_type.and_then(read_by_models).filter(|_| is_reachable);
        let about: Vec<&str> =
            [name, media_type.or(Some("of no known type")), link].into_iter().flatten().collect();
        // Whether a file that is sent can be seen depends on the model, which is told if not.
        let fate = if sent_as.is_some() { "" } else { " cannot be shown" };
        self.lines.push(format!("[a file{fate}: {}]", about.join(", ")));
        self.files.extend(sent_as.map(|media_type| {
            object([
                (key, source.into()),
                ("mediaType", media_type.into()),
                ("filename", name.into()),
            ])
        }));
    }
}
