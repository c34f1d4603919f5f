//! The rule for labels, which go into stored keys.

use super::error::Error;

const LONGEST_LABEL: usize = 256;

pub fn check_label(what: &str, label: &str) -> Result<(), Error> {
    if label.len() <= LONGEST_LABEL {
        return Ok(());
    }
    Err(Error::Invalid(format!("{what} is over the limit of {LONGEST_LABEL} bytes: shorten it")))
}
