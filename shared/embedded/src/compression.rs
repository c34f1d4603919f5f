//! Commits as they lie in the database: each a zstd frame.

use std::cell::RefCell;
use std::io;
use std::sync::LazyLock;

use zstd::bulk::{Compressor, Decompressor};
use zstd::dict::{DecoderDictionary, EncoderDictionary};
use zstd::zstd_safe::{CParameter, get_frame_content_size};

/// The words of Convoke's own events, and no user's. Stored commits need it byte for byte.
const DICTIONARY: &[u8] = include_bytes!("dictionary.txt");
const LEVEL: i32 = 1;
/// Past this the dictionary gains nothing, and the work is too long for an async thread.
pub(crate) const LARGE: usize = 128 << 10;
/// How far back a large commit looks for a value that it holds twice.
const WINDOW_LOG: u32 = 27;

static FOR_WRITING: LazyLock<EncoderDictionary> =
    LazyLock::new(|| EncoderDictionary::copy(DICTIONARY, LEVEL));
static FOR_READING: LazyLock<DecoderDictionary> =
    LazyLock::new(|| DecoderDictionary::copy(DICTIONARY));

pub(crate) fn compress(body: &[u8]) -> io::Result<Vec<u8>> {
    thread_local! {
        static USUAL: RefCell<Option<Compressor<'static>>> = const { RefCell::new(None) };
    }
    if body.len() > LARGE {
        let mut large = Compressor::new(LEVEL)?;
        large.set_parameter(CParameter::EnableLongDistanceMatching(true))?;
        large.set_parameter(CParameter::WindowLog(WINDOW_LOG))?;
        return large.compress(body);
    }
    USUAL.with_borrow_mut(|usual| match usual {
        Some(usual) => usual.compress(body),
        None => usual.insert(Compressor::with_prepared_dictionary(&FOR_WRITING)?).compress(body),
    })
}

/// The length of what `stored` holds. `None` if it is no frame: erased, or from format 4.
pub(crate) fn length(stored: &[u8]) -> Option<usize> {
    get_frame_content_size(stored).ok()??.try_into().ok()
}

pub(crate) struct Reader(Decompressor<'static>);

impl Reader {
    pub fn new() -> io::Result<Self> {
        Decompressor::with_prepared_dictionary(&FOR_READING).map(Self)
    }

    pub fn decompress(&mut self, stored: &[u8]) -> io::Result<Vec<u8>> {
        length(stored).map_or_else(|| Ok(stored.to_vec()), |it| self.0.decompress(stored, it))
    }
}

#[cfg(test)]
mod tests {
    use convoke_runtime::base::hash;

    #[test]
    fn the_dictionary_is_the_one_that_stored_commits_were_made_with() {
        assert_eq!(hash(super::DICTIONARY), "5965aa5ecc98c1f5c658fc1a9d592854");
    }
}
