//! What passes between a sandbox and its helper: a small JSON head, then a body of JSON text.

use std::io::{self, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Set only in a helper, where it holds the limits as JSON.
pub(super) const MARKER: &str = "CONVOKE_EVALUATOR";
/// The exit code of a helper whose job ran out of time.
pub(super) const OUT_OF_TIME: i32 = 124;

pub(super) fn send(to: impl Write, head: &impl Serialize, body: &[u8]) -> io::Result<()> {
    let mut to = io::BufWriter::new(to);
    for part in [&serde_json::to_vec(head)?, body] {
        to.write_all(&part.len().to_ne_bytes())?;
        to.write_all(part)?;
    }
    to.flush()
}

pub(super) fn receive<Head: DeserializeOwned>(from: &mut impl Read) -> io::Result<(Head, Vec<u8>)> {
    Ok((serde_json::from_slice(&part(from)?)?, part(from)?))
}

fn part(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; size_of::<usize>()];
    from.read_exact(&mut length)?;
    let mut bytes = vec![0; usize::from_ne_bytes(length)];
    from.read_exact(&mut bytes)?;
    Ok(bytes)
}
