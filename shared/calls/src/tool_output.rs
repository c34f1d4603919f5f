//! What a finished tool call gives a model.

use serde_json::Value;

use crate::json::object;

/// The kinds of file that every model provider takes.
const READ_BY_MODELS: [&str; 5] =
    ["image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"];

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

/// The usual spelling of the media type, if it is that of an image or a PDF that models read.
pub fn read_by_models(media_type: &str) -> Option<&'static str> {
    let essence = media_type.split(';').next()?.trim().to_ascii_lowercase();
    let essence = if essence == "image/jpg" { "image/jpeg" } else { &essence };
    READ_BY_MODELS.into_iter().find(|known| *known == essence)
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
        let (key, source, link) = match file {
            File::Base64(bytes) => ("raw", bytes, None),
            File::Url(url) => ("url", url, Some(url).filter(|url| !url.starts_with("data:"))),
        };
        // Providers fetch no other kind of link.
        let is_reachable = link.is_none_or(|url| url.starts_with("https://"));
        let sent_as = media_type.and_then(read_by_models).filter(|_| is_reachable);
        let about: Vec<&str> = [name, media_type, link].into_iter().flatten().collect();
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
