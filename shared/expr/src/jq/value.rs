//! jaq's JSON value, indexed and updated by jq's rules.

use std::mem::take;

use jaq_core::path::Opt;
use jaq_core::val::Range;
use jaq_core::{Exn, ValT};
use jaq_json::{Map, Rc, Val};
use jaq_std::ValT as _;

use super::json::whole;

/// Unlike jaq's value, this grows into null and past an array's end, keeps the order of keys on
/// removal, takes any number as an index, and takes only strings as keys.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Jv(pub(super) Val);

pub(super) type Error = jaq_core::Error<Jv>;
pub(super) type Outcome<T = Jv> = Result<T, Error>;
pub(super) type Yield<'a> = jaq_core::ValX<'a, Jv>;

impl Jv {
    pub(super) fn kind(&self) -> &'static str {
        match self.0 {
            Val::Null => "null",
            Val::Bool(_) => "boolean",
            Val::Num(_) => "number",
            Val::TStr(_) | Val::BStr(_) => "string",
            Val::Arr(_) => "array",
            Val::Obj(_) => "object",
        }
    }

    pub(super) fn text(&self) -> Outcome<&str> {
        str::from_utf8(self.try_as_bytes()?).map_err(Error::str)
    }

    pub(super) fn items(&self) -> Outcome<&[Val]> {
        match &self.0 {
            Val::Arr(items) => Ok(items),
            _ => Err(Error::typ(self.clone(), "array")),
        }
    }

    pub(super) fn object<const N: usize>(members: [(&'static str, Jv); N]) -> Jv {
        Jv(Val::obj(
            members.into_iter().map(|(key, value)| (Val::utf8_str(key), value.0)).collect(),
        ))
    }

    fn cannot_iterate(self) -> Error {
        // `..` meets this at every leaf, and `typ` puts its message together only if it is read.
        Error::typ(self, "iterable (array or object)")
    }

    pub(super) fn cannot_index(&self, index: &Jv) -> Error {
        Error::str(match index.text() {
            Ok(key) => format!("Cannot index {} with {key:?}", self.kind()),
            Err(_) => format!("Cannot index {} with {}", self.kind(), index.kind()),
        })
    }
}

/// Where an index points in an array of this length; a negative one counts from the end.
pub(super) fn position(index: &Val, length: usize) -> Option<usize> {
    let index = index.as_f64().filter(|index| !index.is_nan())?.floor() as isize;
    usize::try_from(index).ok().or_else(|| length.checked_add_signed(index))
}

/// Slices round outwards.
fn bounds(range: Range<&Jv>) -> Outcome<Range<Val>> {
    let bound = |bound: Option<&Jv>, round: fn(f64) -> f64| {
        let given = bound.filter(|bound| bound.0 != Val::Null);
        let number = |bound: &Jv| bound.as_f64().ok_or_else(|| Error::typ(bound.clone(), "index"));
        given.map(|bound| Ok(Val::from(round(number(bound)?) as isize))).transpose()
    };
    Ok(bound(range.start, f64::floor)?..bound(range.end, f64::ceil)?)
}

/// In a path, a slice is written `{start, end}`.
fn slice_in_path(slice: &Map) -> Range<Jv> {
    let bound = |key| slice.get(&Val::utf8_str(key)).cloned().map(Jv);
    bound("start")..bound("end")
}

fn refuse<'a>(value: Jv, opt: Opt, error: impl FnOnce(Jv) -> Error) -> Yield<'a> {
    opt.fail(value, |value| Exn::from(error(value)))
}

impl ValT for Jv {
    fn from_num(digits: &str) -> Outcome {
        match jaq_json::Num::from_str_radix(digits, 10) {
            Some(integer) => Ok(Jv(Val::Num(integer))),
            None => digits.parse::<f64>().map(Jv::from).map_err(Error::str),
        }
    }

    fn from_map<I: IntoIterator<Item = (Self, Self)>>(members: I) -> Outcome {
        let member = |(key, value): (Jv, Jv)| match key.0 {
            Val::TStr(_) => Ok((key.0, value.0)),
            _ => Err(Error::typ(key, "object key")),
        };
        members.into_iter().map(member).collect::<Outcome<_>>().map(Val::obj).map(Jv)
    }

    fn key_values(self) -> Box<dyn Iterator<Item = Outcome<(Self, Self)>>> {
        match self.0 {
            Val::Arr(_) | Val::Obj(_) => {
                Box::new(self.0.key_values().flatten().map(|(key, value)| Ok((Jv(key), Jv(value)))))
            }
            _ => Box::new(std::iter::once(Err(self.cannot_iterate()))),
        }
    }

    fn values(self) -> Box<dyn Iterator<Item = Outcome>> {
        match self.0 {
            Val::Arr(items) => Box::new(Rc::unwrap_or_clone(items).into_iter().map(Jv).map(Ok)),
            Val::Obj(members) => {
                Box::new(Rc::unwrap_or_clone(members).into_values().map(Jv).map(Ok))
            }
            _ => Box::new(std::iter::once(Err(self.cannot_iterate()))),
        }
    }

    fn index(self, index: &Self) -> Outcome {
        let found = match (&self.0, &index.0) {
            (Val::Null, Val::TStr(_) | Val::Num(_) | Val::Obj(_) | Val::Null) => None,
            (Val::Obj(members), Val::TStr(_)) => members.get(&index.0),
            (Val::Arr(items), Val::Num(_)) => {
                position(&index.0, items.len()).and_then(|at| items.get(at))
            }
            (Val::Arr(_) | Val::TStr(_), Val::Obj(slice)) => {
                let slice = slice_in_path(slice);
                return self.range(slice.start.as_ref()..slice.end.as_ref());
            }
            (Val::Arr(_), Val::Arr(_)) => {
                return self.0.index(&index.0).map(Jv).map_err(Error::str);
            }
            _ => return Err(self.cannot_index(index)),
        };
        Ok(Jv(found.cloned().unwrap_or_default()))
    }

    fn range(self, range: Range<&Self>) -> Outcome {
        let Range { start, end } = bounds(range)?;
        match self.0 {
            Val::Null => Ok(self),
            Val::Arr(_) | Val::TStr(_) => {
                self.0.range(start.as_ref()..end.as_ref()).map(Jv).map_err(Error::str)
            }
            _ => Err(Error::typ(self, "array or string")),
        }
    }

    fn map_values<'a, I: Iterator<Item = Yield<'a>>>(
        self,
        opt: Opt,
        update: impl Fn(Self) -> I,
    ) -> Yield<'a> {
        match self.0 {
            Val::Arr(items) => {
                let items = Rc::unwrap_or_clone(items).into_iter();
                items.filter_map(|item| update(Jv(item)).next()).collect()
            }
            Val::Obj(members) => {
                let member = |(key, value)| Some(update(Jv(value)).next()?.map(|new| (key, new.0)));
                let members = Rc::unwrap_or_clone(members).into_iter().filter_map(member);
                members.collect::<Result<_, _>>().map(Val::obj).map(Jv)
            }
            _ => refuse(self, opt, Jv::cannot_iterate),
        }
    }

    fn map_index<'a, I: Iterator<Item = Yield<'a>>>(
        mut self,
        index: &Self,
        opt: Opt,
        update: impl Fn(Self) -> I,
    ) -> Yield<'a> {
        let first = |old: Option<&mut Val>| {
            update(Jv(old.map(take).unwrap_or_default())).next().transpose()
        };
        match (&mut self.0, &index.0) {
            (Val::Null, Val::TStr(_)) => return Jv::object([]).map_index(index, opt, update),
            (Val::Null, Val::Num(_)) => return Jv::from_iter([]).map_index(index, opt, update),
            (Val::Null | Val::Arr(_), Val::Obj(slice)) => {
                let slice = slice_in_path(slice);
                return self.map_range(slice.start.as_ref()..slice.end.as_ref(), opt, update);
            }
            (Val::Obj(members), Val::TStr(_)) => {
                let members = Rc::make_mut(members);
                match first(members.get_mut(&index.0))? {
                    Some(new) => members.insert(index.0.clone(), new.0),
                    None => members.shift_remove(&index.0),
                };
            }
            (Val::Arr(items), Val::Num(_)) => {
                let at = position(&index.0, items.len())
                    .ok_or_else(|| Error::str("Out of bounds negative array index"))?;
                let items = Rc::make_mut(items);
                match first(items.get_mut(at))? {
                    Some(new) => {
                        items.resize(items.len().max(at + 1), Val::Null);
                        items[at] = new.0;
                    }
                    None if at < items.len() => drop(items.remove(at)),
                    None => {}
                }
            }
            _ => return refuse(self, opt, |value| value.cannot_index(index)),
        }
        Ok(self)
    }

    fn map_range<'a, I: Iterator<Item = Yield<'a>>>(
        self,
        range: Range<&Self>,
        opt: Opt,
        update: impl Fn(Self) -> I,
    ) -> Yield<'a> {
        let mut items = match self.0 {
            Val::Null => Vec::new(),
            Val::Arr(items) => Rc::unwrap_or_clone(items),
            _ => return refuse(self, opt, |value| Error::typ(value, "array")),
        };
        let Range { start, end } = bounds(range)?;
        let clamp = |bound: Val| position(&bound, items.len()).unwrap_or(0).min(items.len());
        let start = start.map_or(0, clamp);
        let end = end.map_or(items.len(), clamp).max(start);
        if let Some(new) = update(items.drain(start..end).map(Jv).collect()).next() {
            items.splice(start..start, new?.items()?.iter().cloned());
        }
        Ok(Jv(Val::Arr(items.into())))
    }

    fn as_bool(&self) -> bool {
        self.0.as_bool()
    }

    fn into_string(self) -> Self {
        if self.is_utf8_str() { self } else { self.to_json().into() }
    }
}

impl jaq_std::ValT for Jv {
    fn into_seq<S: FromIterator<Self>>(self) -> Result<S, Self> {
        self.0.into_seq::<Vec<_>>().map(|items| items.into_iter().map(Jv).collect()).map_err(Jv)
    }

    fn is_int(&self) -> bool {
        self.0.is_int()
    }

    fn as_isize(&self) -> Option<isize> {
        whole(&self.0)
    }

    fn as_f64(&self) -> Option<f64> {
        self.0.as_f64()
    }

    fn is_utf8_str(&self) -> bool {
        self.0.is_utf8_str()
    }

    fn as_bytes(&self) -> Option<&[u8]> {
        self.0.as_bytes()
    }

    fn as_sub_str(&self, part: &[u8]) -> Self {
        Jv(self.0.as_sub_str(part))
    }

    fn from_utf8_bytes(bytes: impl AsRef<[u8]> + Send + 'static) -> Self {
        String::from_utf8_lossy(bytes.as_ref()).into_owned().into()
    }
}

macro_rules! from {
    ($($plain:ty),*) => {$(
        impl From<$plain> for Jv {
            fn from(value: $plain) -> Self {
                Jv(value.into())
            }
        }
    )*};
}
from!(bool, isize, usize, f64, String);

impl From<Range<Jv>> for Jv {
    fn from(slice: Range<Jv>) -> Self {
        let Range { start, end } = slice;
        Jv::object([("start", start.unwrap_or_default()), ("end", end.unwrap_or_default())])
    }
}

impl FromIterator<Jv> for Jv {
    fn from_iter<I: IntoIterator<Item = Jv>>(items: I) -> Self {
        Jv(items.into_iter().map(|item| item.0).collect())
    }
}
