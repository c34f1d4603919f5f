//! Adjusts a program where jaq would read it differently from jq.

use std::mem::take;

use jaq_core::load::lex::{StrPart, Tok, Token};
use jaq_core::load::parse::{BinaryOp, Term};
use jaq_core::ops::Math;
use jaq_core::path::{Opt, Part};

use super::paths::BY_PATHS;

/// jaq binds `%` tighter than `*` and `/`, and its tree forgets parentheses. So `a % b` is parsed
/// as `a * MARK * b`, and turned back afterwards.
const REMAINDER_MARK: &str = "!remainder";

pub(super) fn offset(source: &str, slice: &str) -> usize {
    slice.as_ptr().addr().wrapping_sub(source.as_ptr().addr())
}

pub(super) fn call<'s>(name: &'s str, args: Vec<Term<&'s str>>) -> Term<&'s str> {
    Term::Call(name, args)
}

pub(super) fn tokens<'s>(written: Vec<Token<&'s str>>, source: &'s str) -> Vec<Token<&'s str>> {
    let mut out: Vec<Token<&str>> = Vec::with_capacity(written.len());
    for mut token in written {
        inside(&mut token, source);
        match (&token, out.last_mut()) {
            (Token("%", Tok::Sym), Some(_)) => out.extend([
                Token("*", Tok::Sym),
                Token(REMAINDER_MARK, Tok::Word),
                Token("*", Tok::Sym),
            ]),
            // `.5` is one number.
            (Token(digits, Tok::Num), Some(dot @ Token(".", Tok::Sym))) => {
                let number = offset(source, dot.0)..offset(source, digits) + digits.len();
                *dot = Token(source.get(number).unwrap_or_default(), Tok::Num);
            }
            _ => out.push(token),
        }
    }
    out
}

fn inside<'s>(token: &mut Token<&'s str>, source: &'s str) {
    match &mut token.1 {
        Tok::Block(block) => *block = tokens(take(block), source),
        Tok::Str(parts) => interpolated(parts).for_each(|token| inside(token, source)),
        _ => {}
    }
}

fn interpolated<S, T>(parts: &mut [StrPart<S, T>]) -> impl Iterator<Item = &mut T> {
    parts.iter_mut().filter_map(|part| match part {
        StrPart::Term(inner) => Some(inner),
        StrPart::Str(_) | StrPart::Char(_) => None,
    })
}

pub(super) fn term(node: &mut Term<&str>) {
    if let Term::BinOp(left, operator, _) = node {
        match operator {
            BinaryOp::Math(Math::Mul) => {
                if let Term::BinOp(dividend, _, mark) = &mut **left
                    && matches!(**mark, Term::Call(REMAINDER_MARK, _))
                {
                    **left = take(dividend);
                    *operator = BinaryOp::Math(Math::Rem);
                }
            }
            BinaryOp::Assign | BinaryOp::Update | BinaryOp::UpdateMath(_) | BinaryOp::UpdateAlt
                if !is_plain_path(left) =>
            {
                **left = call(BY_PATHS, vec![take(left)]);
            }
            _ => {}
        }
    }
    children(node).into_iter().for_each(term);
}

/// jaq's own update, which is faster, agrees with jq on these.
fn is_plain_path(node: &Term<&str>) -> bool {
    matches!(node, Term::Path(start, path) if matches!(**start, Term::Id)
        && path.0.iter().all(|(_, opt)| matches!(opt, Opt::Essential)))
}

pub(super) fn children<'t, 's>(node: &'t mut Term<&'s str>) -> Vec<&'t mut Term<&'s str>> {
    match node {
        Term::Id | Term::Recurse | Term::Num(_) | Term::Break(_) | Term::Var(_) => Vec::new(),
        Term::Str(_, parts) => interpolated(parts).collect(),
        Term::Arr(items) => items.as_deref_mut().into_iter().collect(),
        Term::Obj(entries) => {
            entries.iter_mut().flat_map(|(key, value)| [key].into_iter().chain(value)).collect()
        }
        Term::Neg(inner) | Term::Label(_, inner) => vec![inner],
        Term::BinOp(left, _, right) => vec![left, right],
        Term::Fold(_, items, _, args) => args.iter_mut().chain([&mut **items]).collect(),
        Term::TryCatch(body, catch) => {
            [&mut **body].into_iter().chain(catch.as_deref_mut()).collect()
        }
        Term::IfThenElse(arms, otherwise) => {
            let arms = arms.iter_mut().flat_map(|(test, then)| [test, then]);
            arms.chain(otherwise.as_deref_mut()).collect()
        }
        Term::Def(defs, rest) => {
            defs.iter_mut().map(|def| &mut def.body).chain([&mut **rest]).collect()
        }
        Term::Call(_, args) => args.iter_mut().collect(),
        Term::Path(start, path) => {
            let indexes = path.0.iter_mut().flat_map(|(part, _)| match part {
                Part::Index(index) => [Some(index), None],
                Part::Range(from, to) => [from.as_mut(), to.as_mut()],
            });
            indexes.flatten().chain([&mut **start]).collect()
        }
    }
}
