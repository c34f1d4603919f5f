//! JavaScript, run by QuickJS with fresh globals and no way to reach outside.

use rquickjs::context::EvalOptions;
use rquickjs::{Coerced, Context, Ctx, Function, Runtime, Value};

use crate::limits::{self, SCRIPT_STACK_BYTES, SandboxLimits};
use crate::{Fault, Language};

/// Adds what scripts written for Conductor rely on, where lists are Java's. Its value is the
/// replacer that turns a result into JSON that Rust can read.
const PRELUDE: &str = r#"
for (const [name, value] of Object.entries({
  get(index) { return this[index]; },
  size() { return this.length; },
  isEmpty() { return this.length === 0; },
  contains(item) { return this.includes(item); },
})) Object.defineProperty(Array.prototype, name, { value, writable: true, configurable: true });
globalThis.console = { log() {}, info() {}, warn() {}, error() {}, debug() {} };
(key, value) => {
  switch (typeof value) {
    case "string": return value.toWellFormed();
    case "bigint": return Number(value);
    case "undefined": return null;
    default: return value;
  }
}
"#;
const FILE_NAME: &str = "script";

/// Runs the script with `$` read from JSON text, and gives its result as JSON text.
pub(crate) fn run(
    language: &Language,
    source: &str,
    input: Vec<u8>,
    limits: &SandboxLimits,
) -> Result<Vec<u8>, Fault> {
    let outcome = in_fresh_context(limits, |context| {
        let replacer: Function = context.eval(PRELUDE)?;
        context.globals().set("$", context.json_parse(input)?)?;
        let result = eval(context, "", language, source)?;
        let json = context.json_stringify_replacer(result, replacer)?;
        json.map_or_else(|| Ok("null".to_owned()), |json| json.to_string())
    });
    let json = outcome.map_err(|fault| match fault {
        // QuickJS throws null when it has no room left even for an error.
        Fault::Error(text) if text == "null" && !source.contains("throw") => {
            limits.memory_exceeded()
        }
        other => other,
    })?;
    if json.len() > limits.output_bytes {
        return Err(limits.output_exceeded());
    }
    Ok(json.into_bytes())
}

/// A script is parsed whole before it starts, so one that begins by throwing runs nothing else.
pub(crate) fn check(language: &Language, source: &str) -> Result<(), Fault> {
    // This is the caller's own process, and a short regular expression can compile to a huge one.
    let limits = SandboxLimits { memory_bytes: 64 << 20, ..SandboxLimits::default() };
    in_fresh_context(&limits, |context| {
        let stopped = eval(context, "throw true;", language, source);
        let thrown = context.catch();
        if stopped.is_ok() || thrown.is_bool() { Ok(()) } else { Err(context.throw(thrown)) }
    })
}

fn eval<'js>(
    context: &Ctx<'js>,
    prefix: &str,
    language: &Language,
    source: &str,
) -> rquickjs::Result<Value<'js>> {
    let code = match language {
        Language::FunctionBody => format!("{prefix}(function () {{{source}\n}})()"),
        _ => format!("{prefix}{source}"),
    };
    let mut options = EvalOptions::default();
    options.strict = false;
    options.filename = Some(FILE_NAME.to_owned());
    context.eval_with_options(code, options)
}

fn in_fresh_context<T>(
    limits: &SandboxLimits,
    work: impl FnOnce(&Ctx) -> rquickjs::Result<T>,
) -> Result<T, Fault> {
    let runtime = Runtime::new().map_err(|_| limits.memory_exceeded())?;
    runtime.set_memory_limit(usize::try_from(limits.memory_bytes).unwrap_or(usize::MAX));
    runtime.set_max_stack_size(SCRIPT_STACK_BYTES);
    let context = Context::full(&runtime).map_err(|_| limits.memory_exceeded())?;
    context.with(|context| {
        work(&context).map_err(|error| match error {
            rquickjs::Error::Exception => fault(context.catch(), limits),
            rquickjs::Error::Allocation => limits.memory_exceeded(),
            other => Fault::Error(other.to_string()),
        })
    })
}

fn fault(thrown: Value, limits: &SandboxLimits) -> Fault {
    let text = thrown.get::<Coerced<String>>().map(|text| text.0);
    match text.as_deref().unwrap_or("the script threw a value that has no text") {
        "InternalError: out of memory" => limits.memory_exceeded(),
        "RangeError: Maximum call stack size exceeded" => {
            limits::stack_exceeded(SCRIPT_STACK_BYTES)
        }
        text => Fault::Error(match line(&thrown) {
            Some(line) => format!("{text} (line {line})"),
            None => text.to_owned(),
        }),
    }
}

fn line(thrown: &Value) -> Option<u32> {
    let trace = thrown.as_exception()?.stack()?;
    let mut places = trace.split([' ', '(', '\n']);
    let place = places.find_map(|word| word.strip_prefix(FILE_NAME)?.strip_prefix(':'))?;
    place.split(':').next()?.parse().ok()
}
