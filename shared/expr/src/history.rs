//! Tells whether a loop's condition needs the outputs of the loop's earlier passes.

/// True if the script may read anything of `$.name` other than its `iteration`, `loopItem` or
/// `loopIndex`. Conservative: true when unsure.
pub fn reads_history(source: &str, name: &str) -> bool {
    // Each of these can reach `$` without spelling it.
    const INDIRECT: [&str; 8] =
        ["eval", "Function", "constructor", "globalThis", "this", "\\u", "\\x", "__proto__"];
    if INDIRECT.iter().any(|word| source.contains(word)) {
        return true;
    }
    // Strings and comments are scanned like code, which can only make the answer more cautious.
    source.split('$').skip(1).any(|after| match member(after) {
        Some((key, rest)) if key == name => {
            !matches!(member(rest), Some(("iteration" | "loopItem" | "loopIndex", _)))
        }
        Some(_) => false,
        None => true,
    })
}

/// Reads `.key`, `?.key` or `['key']` from the start of `text`, and gives the key and the rest.
fn member(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_start();
    let text = text.strip_prefix('?').filter(|rest| rest.starts_with('.')).unwrap_or(text);
    if let Some(inside) = text.strip_prefix('[').or_else(|| text.strip_prefix(".[")) {
        let inside = inside.trim_start();
        let quote = inside.chars().next().filter(|c| matches!(c, '\'' | '"'))?;
        let (key, rest) = inside.strip_prefix(quote)?.split_once(quote)?;
        let rest = rest.trim_start().strip_prefix(']')?;
        return (!key.contains('\\')).then_some((key, rest));
    }
    let text = text.strip_prefix('.')?.trim_start();
    let end = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
    let (key, rest) = text.split_at(end);
    // `$.valueOf()` gives `$` itself.
    (!key.is_empty() && key != "valueOf").then_some((key, rest))
}
