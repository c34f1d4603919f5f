//! Turns source into a program, against a library that cannot reach outside its input.

use std::sync::LazyLock;

use jaq_core::Compiler;
use jaq_core::compile::Undefined;
use jaq_core::load::lex::{StrPart, Tok, Token};
use jaq_core::load::parse::{Def, Term};
use jaq_core::load::{self, Arena, File, Lexer, Loader, Parser};

use super::{Data, Program, natives, rewrite};
use crate::limits::MAX_JQ_TOKENS;

/// What reaches the environment, a log or the process.
const WITHHELD: [&str; 7] =
    ["env", "halt", "halt_error", "debug", "debug_empty", "stderr", "stderr_empty"];
/// No source can spell this name.
const MAIN: &str = "!main";

/// jaq's definitions, less those that are withheld or native here, and then the prelude.
static LIBRARY: LazyLock<Option<Vec<Def>>> = LazyLock::new(|| {
    let natives: Vec<_> = natives::all().map(|(name, args, _)| (name, args.len())).collect();
    let kept =
        |def: &Def| !WITHHELD.contains(&def.name) && !natives.contains(&(def.name, def.args.len()));
    let jaq = jaq_core::defs().chain(jaq_std::defs()).chain(jaq_json::defs()).filter(kept);
    Some(jaq.chain(load::parse(include_str!("prelude.jq"), |parser| parser.defs())?).collect())
});

/// Compiles the source, if it is small enough for jaq's recursive passes to fit the stack.
pub(crate) fn check(source: &str) -> Result<(), String> {
    // The lexer recurses at each bracket, so those are counted before it runs.
    if source.matches(['(', '[', '{']).count() > MAX_JQ_TOKENS
        || count(&lex(source)?) > MAX_JQ_TOKENS
    {
        return Err(format!(
            "a jq program may have at most {MAX_JQ_TOKENS} tokens; pass data in as input"
        ));
    }
    compile(source).map(drop)
}

fn count(tokens: &[Token<&str>]) -> usize {
    let part = |part: &StrPart<&str, Token<&str>>| match part {
        StrPart::Term(token) => count(std::slice::from_ref(token)),
        StrPart::Str(_) | StrPart::Char(_) => 0,
    };
    let inside = |token: &Token<&str>| match &token.1 {
        Tok::Block(tokens) => count(tokens),
        Tok::Str(parts) => parts.iter().map(part).sum(),
        _ => 0,
    };
    tokens.len() + tokens.iter().map(inside).sum::<usize>()
}

fn lex(source: &str) -> Result<Vec<Token<&str>>, String> {
    Lexer::new(source).lex().map_err(|errors| {
        first(errors, |(expected, at)| syntax_error(source, expected.as_str(), at))
    })
}

/// For a source that `check` has passed.
pub(crate) fn reads(source: &str) -> Result<Vec<Vec<String>>, String> {
    let mut found = Vec::new();
    super::reads::collect(&mut parse(source)?, &mut found);
    Ok(found)
}

fn parse(source: &str) -> Result<Term<&str>, String> {
    let tokens = rewrite::tokens(lex(source)?, source);
    let mut body = Parser::new(&tokens).parse(Parser::term).map_err(|errors| {
        first(errors, |(expected, found)| {
            syntax_error(source, expected.as_str(), Token::opt_as_str(found, source))
        })
    })?;
    rewrite::term(&mut body);
    Ok(body)
}

pub(super) fn compile(source: &str) -> Result<Program, String> {
    let body = parse(source)?;
    // The loader takes syntax trees only as definitions, so the program becomes the last of them.
    let library = LIBRARY.clone().ok_or("the jq library does not parse")?;
    let main = Def { name: MAIN, args: Vec::new(), body };
    let entry = Def { name: "main", args: Vec::new(), body: rewrite::call(MAIN, Vec::new()) };
    let arena = Arena::default();
    let modules = Loader::new(library.into_iter().chain([main, entry]))
        .load(&arena, File { code: "main", path: () })
        .map_err(|_| "the jq library does not load")?;
    let jaq = jaq_core::funs::<Data>().chain(jaq_std::funs());
    // Of two natives with one name, the first is used.
    let natives = natives::all().chain(jaq.filter(|(name, ..)| !WITHHELD.contains(name)));
    Compiler::default().with_funs(natives).compile(modules).map_err(|files| {
        first(files.into_iter().flat_map(|(_, errors)| errors), |(name, kind)| match kind {
            Undefined::Filter(arity) => format!("{name}/{arity} is not defined"),
            _ => format!("{name} is not defined"),
        })
    })
}

fn first<E>(errors: impl IntoIterator<Item = E>, describe: impl FnOnce(E) -> String) -> String {
    errors.into_iter().next().map(describe).unwrap_or_default()
}

/// `at` is a slice of `source`, unless the token was put in by a rewrite.
fn syntax_error(source: &str, expected: &str, at: &str) -> String {
    let offset = rewrite::offset(source, at);
    let Some((before, rest)) = source.split_at_checked(offset).filter(|(_, rest)| !rest.is_empty())
    else {
        return format!("syntax error: expected {expected} at the end");
    };
    let line = before.split('\n').count();
    let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
    format!("syntax error at line {line}, column {column}: expected {expected} at `{rest:.20}`")
}
