//! The counts of tokens in a reply.

use convoke_calls::Tokens;
use serde_json::Value;

/// Some compatible servers write a count as `1000.0`.
pub(super) fn count(tokens: &Value) -> Option<u64> {
    tokens.as_f64().filter(|tokens| *tokens >= 0.0).map(|tokens| tokens as u64)
}

/// A server that does not count writes zeros.
fn is_counted(tokens: &Tokens) -> bool {
    tokens.input > 0 || tokens.output > 0
}

/// For a wire that counts cached tokens apart from the rest of the input. `keys` name the plain
/// input, the cache's reads, its writes and the output.
pub(super) fn with_cache_apart(usage: &Value, keys: [&str; 4]) -> Option<Tokens> {
    let [plain, others @ ..] = keys.map(|key| count(&usage[key]));
    let [cached, cache_write, output] = others.map(|count| count.unwrap_or(0));
    let input = plain?.saturating_add(cached).saturating_add(cache_write);
    Some(Tokens { input, cached, cache_write, output, reasoning: 0 }).filter(is_counted)
}

/// For OpenAI's wires, whose `input` and `output` each have details under a name of their own.
pub(super) fn with_details(usage: &Value, input: &str, output: &str) -> Option<Tokens> {
    let detail = |of: &str, key: &str| count(&usage[format!("{of}_details")][key]);
    let (read, stated) = (count(&usage[input])?, count(&usage[output]).unwrap_or(0));
    // xAI and Gemini leave reasoning out of the output, but not out of the total.
    let written = stated.max(count(&usage["total_tokens"]).unwrap_or(0).saturating_sub(read));
    let cached = detail(input, "cached_tokens").or(count(&usage["prompt_cache_hit_tokens"]));
    Some(Tokens {
        input: read,
        cached: cached.unwrap_or(0),
        cache_write: detail(input, "cache_write_tokens").unwrap_or(0),
        output: written,
        reasoning: detail(output, "reasoning_tokens").unwrap_or(0).max(written - stated),
    })
    .filter(is_counted)
}
