//! What a file's type and bytes say of it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use encoding_rs::{Encoding, UTF_8};
use mime_guess::mime::{CHARSET, Mime, TEXT};

/// The kinds of file that every model provider takes.
const READ_BY_MODELS: [&str; 5] =
    ["image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"];

/// The usual spelling of the media type, if it is that of an image or a PDF that models read.
pub fn read_by_models(media_type: &str) -> Option<&'static str> {
    let essence = media_type.split(';').next()?.trim().to_ascii_lowercase();
    let essence = if essence == "image/jpg" { "image/jpeg" } else { &essence };
    READ_BY_MODELS.into_iter().find(|known| *known == essence)
}

/// As `read_by_models`, by the first bytes of a file.
pub(crate) fn sniff(bytes: &[u8]) -> Option<&'static str> {
    read_by_models(infer::get(bytes)?.mime_type())
}

pub(crate) fn is_text(media_type: &Mime) -> bool {
    let format = media_type.suffix().unwrap_or(media_type.subtype()).as_str();
    media_type.type_() == TEXT || ["json", "x-ndjson", "xml", "yaml", "x-yaml"].contains(&format)
}

/// A2A allows either alphabet and no padding, and the `base64` command breaks its lines.
pub(crate) fn decode(base64: &str) -> Result<Vec<u8>, String> {
    let plain = base64.replace(['=', ' ', '\r', '\n'], "").replace('-', "+").replace('_', "/");
    let bytes = BASE64_STANDARD_NO_PAD.decode(plain).ok().filter(|bytes| !bytes.is_empty());
    bytes.ok_or_else(|| "is empty, or is not Base64".into())
}

/// A text file, as a model is shown it.
pub(crate) fn quote(bytes: &[u8], media_type: &Mime, name: Option<&str>) -> Result<String, String> {
    let charset = media_type.get_param(CHARSET);
    let encoding = charset.and_then(|it| Encoding::for_label(it.as_str().as_bytes()));
    let (text, encoding, is_malformed) = encoding.unwrap_or(UTF_8).decode(bytes);
    if is_malformed {
        return Err(format!(
            "is not in {}: give its `charset` in its `mediaType`",
            encoding.name()
        ));
    }
    Ok(format!("The file {:?}:\n\n{text}", name.unwrap_or("attached")))
}
