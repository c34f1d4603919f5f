//! jq programs, run by jaq with its differences from jq smoothed over.

mod arithmetic;
mod compile;
mod json;
mod natives;
mod paths;
mod reads;
mod regex;
mod rewrite;
mod value;

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::{Arc, LazyLock};

use jaq_core::{Ctx, Vars};
use parking_lot::Mutex;

use crate::Fault;
use crate::limits::{self, SandboxLimits};
pub(crate) use compile::{check, reads};
use value::Jv;

type Data = jaq_core::data::JustLut<Jv>;
type Program = jaq_core::Filter<Data>;

const CACHED_PROGRAMS: usize = 256;
const MAX_CACHED_SOURCE_BYTES: usize = 16 << 10;

/// Runs the program on JSON text, and gives the array of its results as JSON text.
pub(crate) fn run(source: &str, input: Vec<u8>, limits: &SandboxLimits) -> Result<Vec<u8>, Fault> {
    let program = compiled(source).map_err(Fault::Error)?;
    // The text was written by serde_json, so only its depth can be at fault.
    let value = serde_json::from_slice(&input).map_err(|_| limits::input_too_deep())?;
    drop(input);
    let mut output = Output { json: vec![b'['], limit: limits.output_bytes };
    let context = Ctx::<Data>::new(&program.lut, Vars::new([]));
    for (index, result) in program.id.run((context, Jv(value))).enumerate() {
        let value = result.map_err(|exception| match exception.get_err() {
            Ok(error) => Fault::Error(error.into_val().to_text()),
            Err(_) => Fault::Error("the program stopped without a result".to_owned()),
        })?;
        if index > 0 {
            output.json.push(b',');
        }
        serde_json::to_writer(&mut output, &json::Json(&value.0))
            .map_err(|_| limits.output_exceeded())?;
    }
    output.write_all(b"]").map_err(|_| limits.output_exceeded())?;
    Ok(output.json)
}

fn compiled(source: &str) -> Result<Arc<Program>, String> {
    static CACHE: LazyLock<Mutex<HashMap<String, Arc<Program>>>> = LazyLock::new(Mutex::default);
    if let Some(program) = CACHE.lock().get(source) {
        return Ok(Arc::clone(program));
    }
    let program = Arc::new(compile::compile(source)?);
    if source.len() <= MAX_CACHED_SOURCE_BYTES {
        let mut cache = CACHE.lock();
        if cache.len() >= CACHED_PROGRAMS {
            cache.clear();
        }
        cache.insert(source.to_owned(), Arc::clone(&program));
    }
    Ok(program)
}

/// A buffer that refuses to grow past its limit.
struct Output {
    json: Vec<u8>,
    limit: usize,
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.json.len() + bytes.len() > self.limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.json.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
