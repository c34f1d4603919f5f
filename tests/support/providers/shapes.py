"""Checks JSON against an SDK's request types.

Pydantic would validate an `Iterable` only as it is read, and let some types keep unknown keys.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property
from types import UnionType
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

from typing_extensions import TypeAliasType, get_type_hints, is_typeddict

from support.client import Json
from support.providers.prompt import Refusal

# By the name of an SDK's type, the fields that a provider adds, or with None does not take.
Changes = Mapping[str, Mapping[str, Any]]


class Mismatch(Exception):
    def __init__(self, problem: str, *path: str | int) -> None:
        self.problem, self.path = problem, path


def check_shape(value: Json, hint: Any, changes: Changes) -> None:
    try:
        shape_of(hint).check(value, changes)
    except Mismatch as mismatch:
        place = ".".join(map(str, mismatch.path)) or "the body"
        raise Refusal(f"{place}: {mismatch.problem}") from None


def members(hint: Any) -> list[Any]:
    """Those of a union, with aliases and qualifiers taken off."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Required, NotRequired, Annotated):
        return members(arguments[0])
    if origin in (Union, UnionType):
        return [it for argument in arguments for it in members(argument)]
    if isinstance(hint, TypeAliasType):
        return members(hint.__value__)
    if isinstance(origin, TypeAliasType):
        return members(origin.__value__[arguments])
    return [hint]


@cache
def shape_of(hint: Any) -> "Shape":
    return Shape(members(hint))


class Shape:
    """A union, sorted by the kind of JSON that each member takes."""

    def __init__(self, kinds: list[Any]) -> None:
        def arguments(*origins: Any) -> list[tuple[Any, ...]]:
            return [get_args(it) for it in kinds if get_origin(it) in origins]

        self.takes_all = Any in kinds or object in kinds
        self.plain = {it for it in (str, bool, int, float, type(None)) if it in kinds}
        self.plain |= {int} if float in kinds else set()
        self.literals = {(type(it), it) for each in arguments(Literal) for it in each}
        self.items = [shape_of(it) for (it,) in arguments(list, Iterable, Sequence)]
        self.values = [shape_of(it) for _, it in arguments(dict)]
        self.records = [Record(it) for it in kinds if is_typeddict(it)]
        self._by_tags: dict[str, list[Record]] = {}

    def takes_scalar(self, value: Json) -> bool:
        is_scalar = not isinstance(value, list | dict)
        return type(value) in self.plain or (is_scalar and (type(value), value) in self.literals)

    def check(self, value: Json, changes: Changes) -> None:
        if self.takes_all or self.takes_scalar(value):
            return
        mismatches = []
        for way in self._ways(value):
            try:
                return way.check_inside(value, changes)
            except Mismatch as mismatch:
                mismatches.append(mismatch.with_traceback(None))
        if mismatches:
            raise max(mismatches, key=lambda it: len(it.path))
        raise Mismatch(f"Input should be of another type or value than {value!r:.60}")

    def check_inside(self, container: Json, changes: Changes) -> None:
        """Each item of a list, or each value of a dictionary."""
        for key, item in container.items() if isinstance(container, dict) else enumerate(container):
            self.check_at(key, item, changes)

    def check_at(self, key: str | int, value: Json, changes: Changes) -> None:
        try:
            self.check(value, changes)
        except Mismatch as mismatch:
            raise Mismatch(mismatch.problem, key, *mismatch.path) from None

    def _ways(self, value: Json) -> Sequence["Shape | Record"]:
        if not isinstance(value, dict):
            return self.items if isinstance(value, list) else []
        tags = f"{value.get('type')} {value.get('role')}"
        if tags not in self._by_tags:
            tagged = [it for it in self.records if it.has_tags_of(value)]
            self._by_tags[tags] = tagged or self.records
        return [*self._by_tags[tags], *self.values]


class Record:
    """A TypedDict. Its fields are read when they are first needed, since types may form a cycle."""

    def __init__(self, kind: Any) -> None:
        self.kind = kind

    @cached_property
    def hints(self) -> dict[str, Any]:
        return get_type_hints(self.kind, include_extras=True)

    @cached_property
    def fields(self) -> dict[str, Shape]:
        return {name: shape_of(hint) for name, hint in self.hints.items()}

    @cached_property
    def required(self) -> set[str]:
        # Postponed annotations hide their qualifiers from `__required_keys__`.
        marks: dict[str, Any] = {name: get_origin(hint) for name, hint in self.hints.items()}
        by_default = {it for it in self.kind.__required_keys__ if marks[it] is not NotRequired}
        return by_default | {name for name, mark in marks.items() if mark is Required}

    def has_tags_of(self, value: Json) -> bool:
        tags = {"type", "role"} & value.keys() & self.fields.keys()
        return all(self.fields[it].takes_scalar(value[it]) for it in tags)

    def check_inside(self, value: Json, changes: Changes) -> None:
        fields, required = self.fields, self.required
        if changed := changes.get(self.kind.__name__):
            fields = {name: it for name, it in fields.items() if name not in changed}
            fields |= {name: shape_of(hint) for name, hint in changed.items() if hint}
            required = required - changed.keys()
        for key, item in value.items():
            if key not in fields:
                raise Mismatch("Extra inputs are not permitted", key)
            fields[key].check_at(key, item, changes)
        if missing := required - value.keys():
            raise Mismatch("Field required", min(missing))
