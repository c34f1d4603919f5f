//! Which parts of its input a program can look at, so that it need not be given the rest.

use jaq_core::load::lex::StrPart;
use jaq_core::load::parse::{BinaryOp, Pattern, Term};
use jaq_core::path::Part;

use super::rewrite::children;

/// Those that look at their input only through their arguments.
const BLIND: [(&str, usize); 13] = [
    ("true", 0),
    ("false", 0),
    ("null", 0),
    ("empty", 0),
    ("now", 0),
    ("error", 1),
    ("first", 1),
    ("last", 1),
    ("isempty", 1),
    ("limit", 2),
    ("range", 1),
    ("range", 2),
    ("range", 3),
];

/// Adds the keys that lead to each part that `term` reads. The whole input has no keys.
pub(super) fn collect(term: &mut Term<&str>, found: &mut Vec<Vec<String>>) {
    match term {
        Term::Path(start, path) if matches!(**start, Term::Id) => {
            let keys = path.0.iter().map_while(|(part, _)| match part {
                Part::Index(index) => key(index),
                Part::Range(..) => None,
            });
            found.push(keys.collect());
            // The last child is the start.
            let mut indexes = children(term);
            indexes.pop();
            indexes.into_iter().for_each(|index| collect(index, found));
        }
        Term::Obj(entries) => {
            for (name, value) in entries {
                match value {
                    Some(value) => [name, value].into_iter().for_each(|it| collect(it, found)),
                    None if matches!(name, Term::Var(_)) => {}
                    None => found.push(key(name).into_iter().collect()),
                }
            }
        }
        // What stands on the right is given what the left yields.
        Term::BinOp(left, BinaryOp::Pipe(None), _) | Term::TryCatch(left, _) => {
            collect(left, found)
        }
        Term::Fold(_, items, Pattern::Var(_), args) => {
            args.iter_mut().take(1).chain([&mut **items]).for_each(|it| collect(it, found));
        }
        _ if passes_input_on(term) => children(term).into_iter().for_each(|it| collect(it, found)),
        _ => found.push(Vec::new()),
    }
}

/// Whether the term does nothing with its input but give it to its parts.
fn passes_input_on(term: &Term<&str>) -> bool {
    match term {
        Term::Num(_) | Term::Var(_) | Term::Break(_) | Term::Str(..) | Term::Arr(_) => true,
        Term::Neg(_) | Term::Label(..) | Term::Path(..) => true,
        Term::IfThenElse(_, otherwise) => otherwise.is_some(),
        Term::Call(name, args) => BLIND.contains(&(name, args.len())),
        Term::BinOp(_, operator, _) => matches!(
            operator,
            BinaryOp::Pipe(Some(Pattern::Var(_)))
                | BinaryOp::Comma
                | BinaryOp::Alt
                | BinaryOp::Or
                | BinaryOp::And
                | BinaryOp::Math(_)
                | BinaryOp::Cmp(_)
        ),
        Term::Id
        | Term::Recurse
        | Term::Obj(_)
        | Term::Fold(..)
        | Term::TryCatch(..)
        | Term::Def(..) => false,
    }
}

fn key(term: &Term<&str>) -> Option<String> {
    match term {
        Term::Str(None, parts) if let [StrPart::Str(key)] = parts[..] => Some(key.to_owned()),
        _ => None,
    }
}
