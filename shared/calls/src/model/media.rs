//! Images and PDFs, from each of the shapes that they are written in.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use mime_guess::mime::Mime;
use serde_json::{Value, json};

use super::message::Part;
use crate::Input;
use crate::file::{decode, is_text, quote, read_by_models, sniff};

const PDF: &str = "application/pdf";
const TEXT_PARTS: [&str; 3] = ["text", "input_text", "output_text"];

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Media {
    pub media_type: String,
    pub source: Source,
    pub name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Source {
    Base64(String),
    /// The provider fetches it.
    Link(String),
}

impl Media {
    pub fn is_pdf(&self) -> bool {
        self.media_type == PDF
    }

    /// Its link, or a data URL.
    pub fn url(&self) -> String {
        match &self.source {
            Source::Base64(data) => format!("data:{};base64,{data}", self.media_type),
            Source::Link(url) => url.clone(),
        }
    }

    /// Providers want a name for a PDF.
    pub fn pdf_name(&self) -> &str {
        self.name.as_deref().unwrap_or("document.pdf")
    }

    pub fn label(&self) -> String {
        match &self.name {
            Some(name) => format!("the file {name:?} ({})", self.media_type),
            None => format!("a file ({})", self.media_type),
        }
    }
}

/// Reads `{raw or url, mediaType, filename}`, or a URL alone. A text file becomes text. The error
/// follows the file's place.
pub(super) fn read_file(file: &Value) -> Result<Part, String> {
    read_unnamed(file).map_err(|why| match file["filename"].as_str() {
        Some(name) => format!("({name:?}) {why}"),
        None => why,
    })
}

fn read_unnamed(file: &Value) -> Result<Part, String> {
    let input = Input(file);
    let link = file.as_str().map(str::to_owned).or_else(|| input.text("url"));
    let inline = link.as_deref().and_then(|url| url.strip_prefix("data:")?.split_once(";base64,"));
    let name = input.text("filename");
    let path = link.as_deref().and_then(|url| url.split(['?', '#']).next());
    let by_name = || mime_guess::from_path(name.as_deref().or(path)?).first_raw();
    let declared = input.text("mediaType").or(inline.map(|(declared, _)| declared.to_owned()));
    let declared = declared.filter(|it| it != "application/octet-stream");
    let declared = declared.as_deref().or_else(by_name).unwrap_or_default();
    let declared: Option<Mime> = declared.trim().parse().ok();

    let bytes = file["raw"].as_str().or(inline.map(|(_, data)| data)).map(decode).transpose()?;
    // Anthropic refuses an image that is not what it is said to be, and tools often mislabel one.
    let found = bytes.as_deref().and_then(sniff);
    let media_type =
        found.or(declared.as_ref().map(Mime::essence_str)).unwrap_or_default().to_owned();
    let sent_as = read_by_models(&media_type);
    let text_type = declared.filter(|it| found.is_none() && is_text(it));
    if let Some((bytes, text_type)) = bytes.as_ref().zip(text_type) {
        return quote(bytes, &text_type, name.as_deref()).map(Part::Text);
    }
    let source = match (bytes, link) {
        // A PDF's mark need not be its first bytes.
        (Some(bytes), _)
            if sent_as != found && !bytes.windows(5).take(1024).any(|it| it == b"%PDF-") =>
        {
            return Err(format!("is said to be {media_type}, and its bytes are not"));
        }
        (Some(bytes), _) => Source::Base64(BASE64_STANDARD.encode(bytes)),
        (None, Some(url)) if url.starts_with("https://") || url.starts_with("http://") => {
            Source::Link(url)
        }
        (None, _) => return Err("needs `raw` in Base64, or an http, https or data `url`".into()),
    };
    let media = Media { media_type: sent_as.map_or(media_type, str::to_owned), source, name };
    match media.media_type.as_str() {
        "" => Err("does not say what it is: give its `mediaType`, such as image/png".into()),
        _ if sent_as.is_some() => Ok(Part::Media(media)),
        _ => Err(format!(
            "is {}, and models take only PNG, JPEG, GIF, WebP, PDF, and text that is no link",
            media.media_type
        )),
    }
}

/// The items of a message's `content`, if they are parts as OpenAI or Anthropic write them. Any
/// other list is data.
pub(super) fn content_parts(content: &Value) -> Option<&[Value]> {
    let is_part = |item: &Value| {
        let has = |key: &str| item.get(key).is_some();
        let payloads =
            ["text", "source", "image_url", "file_data", "file_url", "tool_use_id", "input"];
        item["type"].as_str().is_some_and(|kind| has(kind) || payloads.into_iter().any(has))
    };
    content.as_array().filter(|all| !all.is_empty() && all.iter().all(is_part)).map(Vec::as_slice)
}

pub(super) fn text_of_part(part: &Value) -> Option<&str> {
    part["text"].as_str().filter(|_| TEXT_PARTS.iter().any(|kind| part["type"] == *kind))
}

pub(super) fn read_part(part: &Value) -> Result<Part, String> {
    if let Some(text) = text_of_part(part) {
        return Ok(Part::Text(text.to_owned()));
    }
    let kind = part["type"].as_str().unwrap_or_default();
    let inner = part.get("source").or(part.get("file")).or(part.get("image_url")).unwrap_or(part);
    let written = |keys: &[&str]| keys.iter().find_map(|key| inner[key].as_str());
    let url = inner.as_str().or(written(&["url", "file_url", "file_data"]));
    // Providers read a linked file's type for themselves, and need only know which kind it is.
    let usual_type = match kind {
        "image_url" | "input_image" | "image" => "image/png",
        "file" | "input_file" | "document" => PDF,
        _ => {
            return Err(format!(
                "is of the type {kind:?}, and only text, images and files are sent"
            ));
        }
    };
    let is_inline = url.is_some_and(|url| url.starts_with("data:"));
    read_file(&json!({
        "url": url,
        "raw": inner["data"],
        "filename": inner["filename"],
        "mediaType": written(&["media_type"]).or((!is_inline).then_some(usual_type)),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(bytes: &[u8], media_type: &str, name: &str) -> Result<Part, String> {
        let raw = BASE64_STANDARD.encode(bytes);
        read_file(&json!({ "raw": format!("{raw}\n"), "mediaType": media_type, "filename": name }))
    }

    #[test]
    fn a_files_bytes_say_more_than_its_label() {
        for label in ["image/png", "application/octet-stream", ""] {
            let Ok(Part::Media(media)) = file(b"\xFF\xD8\xFF\xE0..", label, "") else {
                panic!("{label}")
            };
            assert_eq!(media.media_type, "image/jpeg");
        }
        let Ok(Part::Media(linked)) = read_file(&json!("https://x.test/a.PDF?v=1.png")) else {
            panic!()
        };
        assert!(linked.is_pdf());
        assert!(
            file(b"RIFF", "audio/wav", "a.wav").unwrap_err().contains(r#"("a.wav") is audio/wav"#)
        );
    }

    #[test]
    fn a_page_that_is_labelled_as_a_file_is_not_sent_as_one() {
        for label in ["image/png", PDF] {
            assert!(
                file(b"<html>denied</html>", label, "").unwrap_err().contains("its bytes are not")
            );
        }
        assert!(file(b"\r\n%PDF-1.7", PDF, "").is_ok());
    }

    #[test]
    fn base64_may_be_url_safe_and_unpadded() {
        let read = read_file(&json!({ "raw": "Pz8_Pj4-YQ", "mediaType": "application/xml" }));
        assert_eq!(read, Ok(Part::Text("The file \"attached\":\n\n???>>>a".into())));
    }

    #[test]
    fn a_text_file_is_read_as_it_was_saved_or_refused() {
        let cafe = Ok(Part::Text("The file \"a.csv\":\n\ncafé".into()));
        assert_eq!(file("\u{feff}café".as_bytes(), "", "a.csv"), cafe);
        assert_eq!(file(b"\xFF\xFEc\0a\0f\0\xE9\0", "text/csv", "a.csv"), cafe);
        assert_eq!(file(b"caf\xE9", "text/csv; charset=windows-1252", "a.csv"), cafe);
        assert!(file(b"caf\xE9", "text/csv", "a.csv").unwrap_err().contains("`charset`"));
    }
}
