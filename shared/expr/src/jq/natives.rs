//! The built-in filters that look inside values.

use jaq_core::native::{Filter, Fun, bome, run, unary, v};
use jaq_core::{RunPtr, ValT as _};
use jaq_json::Val;
use jaq_std::ValT as _;

use super::value::{Error, Jv, Outcome};
use super::{Data, paths, regex};

pub(super) fn all() -> impl Iterator<Item = Fun<Data>> {
    let plain: [Filter<RunPtr<Data>>; _] = [
        ("type", v(0), |call| bome(Ok(Jv(Val::utf8_str(call.1.kind()))))),
        ("nan", v(0), |_| bome(Ok(f64::NAN.into()))),
        ("infinite", v(0), |_| bome(Ok(f64::INFINITY.into()))),
        ("length", v(0), |call| bome(length(call.1))),
        ("tojson", v(0), |call| bome(Ok(call.1.to_json().into()))),
        ("fromjson", v(0), |call| bome(from_json(&call.1))),
        ("tonumber", v(0), |call| bome(to_number(call.1))),
        ("has", v(1), |call| unary(call, has)),
        ("contains", v(1), |call| unary(call, contains)),
        ("indices", v(1), |call| unary(call, indices)),
        ("bsearch", v(1), |call| unary(call, binary_search)),
        ("join", v(1), |call| unary(call, join)),
    ];
    plain.into_iter().chain(regex::natives()).map(run::<Data>).chain(paths::natives())
}

fn length(value: Jv) -> Outcome {
    match &value.0 {
        Val::Null => Ok(0_usize.into()),
        Val::Num(_) if value < 0_usize.into() => -value,
        Val::Num(_) => Ok(value),
        Val::TStr(_) | Val::BStr(_) => Ok(value.text()?.chars().count().into()),
        Val::Arr(items) => Ok(items.len().into()),
        Val::Obj(members) => Ok(members.len().into()),
        Val::Bool(_) => Err(Error::str(format_args!("{value} has no length"))),
    }
}

fn from_json(text: &Jv) -> Outcome {
    serde_json::from_str(text.text()?)
        .map(Jv)
        .map_err(|error| Error::str(format_args!("{text} is not JSON: {error}")))
}

fn to_number(value: Jv) -> Outcome {
    if value.as_f64().is_some() {
        return Ok(value);
    }
    let digits = value.text().ok().filter(|text| text.contains(|c: char| c.is_ascii_digit()));
    digits
        .and_then(|digits| Jv::from_num(digits.trim()).ok())
        .ok_or_else(|| Error::str(format_args!("{value} cannot be parsed as a number")))
}

fn has(container: Jv, key: Jv) -> Outcome {
    Ok(Jv::from(match (&container.0, key.as_f64()) {
        (Val::Null, _) => false,
        (Val::Obj(members), _) if key.is_utf8_str() => members.contains_key(&key.0),
        (Val::Arr(items), Some(index)) => (0.0..items.len() as f64).contains(&index),
        _ => return Err(Error::str(format_args!("cannot check whether {container} has {key}"))),
    }))
}

fn contains(whole: Jv, part: Jv) -> Outcome {
    fn within(whole: &Val, part: &Val) -> bool {
        match (whole, part) {
            (Val::TStr(whole), Val::TStr(part)) => {
                String::from_utf8_lossy(whole).contains(&*String::from_utf8_lossy(part))
            }
            (Val::Arr(whole), Val::Arr(parts)) => {
                parts.iter().all(|part| whole.iter().any(|item| within(item, part)))
            }
            (Val::Obj(whole), Val::Obj(parts)) => {
                parts.iter().all(|(key, part)| whole.get(key).is_some_and(|v| within(v, part)))
            }
            _ => whole == part,
        }
    }
    if whole.kind() != part.kind() {
        let why = "cannot have their containment checked";
        return Err(Error::str(format_args!("{whole} and {part} {why}")));
    }
    Ok(within(&whole.0, &part.0).into())
}

fn indices(whole: Jv, part: Jv) -> Outcome {
    let characters =
        |text: &Jv| -> Outcome { Ok(text.text()?.chars().map(|c| Jv::from(c as usize)).collect()) };
    match (&whole.0, &part.0) {
        (Val::Null, _) => Ok(whole),
        (Val::TStr(_), Val::TStr(_)) => characters(&whole)?.index(&characters(&part)?),
        (Val::Arr(_), Val::Arr(_)) => whole.index(&part),
        (Val::Arr(_), _) => whole.index(&Jv::from_iter([part])),
        _ => Err(whole.cannot_index(&part)),
    }
}

fn binary_search(sorted: Jv, wanted: Jv) -> Outcome {
    let found = sorted.items()?.binary_search(&wanted.0);
    Ok(found.map_or_else(|gap| -1 - gap as isize, |index| index as isize).into())
}

fn join(items: Jv, separator: Jv) -> Outcome {
    let piece = |item: Outcome| match item? {
        Jv(Val::Null) => Ok(String::new()),
        item @ Jv(Val::Arr(_) | Val::Obj(_)) => Err(Error::str(format_args!("cannot join {item}"))),
        item => Ok(item.to_text()),
    };
    let pieces = items.values().map(piece).collect::<Outcome<Vec<_>>>()?;
    Ok(pieces.join(if separator.0 == Val::Null { "" } else { separator.text()? }).into())
}
