//! Updates and deletions in jq's manner: find all the paths first, then change what they name.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::once;

use jaq_core::box_iter::box_once;
use jaq_core::native::{Fun, bome, run, unary, v};
use jaq_core::path::Opt;
use jaq_core::{Bind, Cv, Native, ValT as _, ValXs};
use jaq_json::{Rc, Val};
use jaq_std::ValT as _;

use super::Data;
use super::value::{Error, Jv, Outcome, Yield, position};

/// Wraps the left side of an assignment. No source can spell it.
pub(super) const BY_PATHS: &str = "!by_paths";

type Update<'u, 'a> = &'u dyn Fn(Jv) -> ValXs<'a, Jv>;

pub(super) fn natives() -> [Fun<Data>; 3] {
    let by_paths = Native::new(|call| bome(Err(Error::path_expr(call.1))))
        .with_update(|call, update| box_once(update_paths(call, &|old| update(old))));
    [
        (BY_PATHS, [Bind::Fun(())].into(), by_paths),
        run::<Data>(("delpaths", v(1), |call| unary(call, delete_paths))),
        run::<Data>(("setpath", v(2), |(mut context, value)| {
            let (new, path) = (context.pop_var(), context.pop_var());
            let set = |path| update_at(value, path, &|_| box_once(Ok(new.clone())));
            box_once(path.items().map_err(Into::into).and_then(set))
        })),
    ]
}

fn update_paths<'a>((mut context, mut value): Cv<'a, Data>, update: Update<'_, 'a>) -> Yield<'a> {
    let (target, scope) = context.pop_fun();
    let found = target.paths((scope, (value.clone(), Default::default())));
    let backwards = found.map(|found| Ok(found?.1.iter().map(|step| step.0.clone()).collect()));
    let paths = backwards.collect::<jaq_core::ValX<Vec<Vec<Val>>, Jv>>()?;
    let mut emptied = Vec::new();
    for mut path in paths {
        path.reverse();
        let gave_nothing = std::cell::Cell::new(false);
        // Removing now would shift the items that later paths name.
        value = update_at(value, &path, &|old| {
            box_once(update(old.clone()).next().unwrap_or_else(|| {
                gave_nothing.set(true);
                Ok(old)
            }))
        })?;
        emptied.extend(gave_nothing.get().then_some(path));
    }
    Ok(delete(value, emptied.iter().map(Vec::as_slice).collect())?)
}

fn update_at<'a>(value: Jv, path: &[Val], update: Update<'_, 'a>) -> Yield<'a> {
    let Some((step, rest)) = path.split_first() else {
        return update(value).next().unwrap_or(Ok(Jv::default()));
    };
    value.map_index(&Jv(step.clone()), Opt::Essential, |child| once(update_at(child, rest, update)))
}

fn delete_paths(value: Jv, paths: Jv) -> Outcome {
    let paths: Vec<Jv> = paths.items()?.iter().cloned().map(Jv).collect();
    delete(value, paths.iter().map(Jv::items).collect::<Outcome<_>>()?)
}

/// Removes all the paths in one pass over each container.
fn delete(mut value: Jv, paths: Vec<&[Val]>) -> Outcome {
    let mut below: BTreeMap<Val, Vec<&[Val]>> = BTreeMap::new();
    let mut removed = BTreeSet::new();
    for path in paths {
        let Some((step, rest)) = path.split_first() else { return Ok(Jv::default()) };
        match (keys(&value, step)?, rest) {
            (keys, []) => removed.extend(keys),
            (_, _) => below.entry(step.clone()).or_default().push(rest),
        }
    }
    for (step, paths) in below {
        let step = Jv(step);
        let child = value.clone().index(&step)?;
        if child.0 != Val::Null {
            let child = delete(child, paths)?;
            let replaced = value.map_index(&step, Opt::Essential, |_| once(Ok(child.clone())));
            value = replaced.map_err(|_| Error::str("cannot delete inside this value"))?;
        }
    }
    match &mut value.0 {
        _ if removed.is_empty() => {}
        Val::Obj(members) => Rc::make_mut(members).retain(|key, _| !removed.contains(key)),
        Val::Arr(items) => {
            let mut indexes = (0_usize..).map(Val::from);
            Rc::make_mut(items).retain(|_| indexes.next().is_some_and(|i| !removed.contains(&i)));
        }
        _ => {}
    }
    Ok(value)
}

/// The keys, or indexes from 0, that one step of a path names.
fn keys(container: &Jv, step: &Val) -> Outcome<Vec<Val>> {
    match (&container.0, step) {
        (Val::Null, _) => Ok(Vec::new()),
        (Val::Obj(_), Val::TStr(_)) => Ok(vec![step.clone()]),
        (Val::Arr(items), Val::Num(_)) => {
            Ok(position(step, items.len()).map(Val::from).into_iter().collect())
        }
        (Val::Arr(items), Val::Obj(_)) => {
            let indexes: Jv = (0..items.len()).map(Jv::from).collect();
            Ok(indexes.index(&Jv(step.clone()))?.0.into_seq().unwrap_or_default())
        }
        _ => Err(container.cannot_index(&Jv(step.clone()))),
    }
}
