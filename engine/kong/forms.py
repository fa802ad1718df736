"""The forms that a gateway's rows and schemas must have for the rest of kongtui to read them."""

from functools import cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from engine.compat.shipped import RELEASES, shipped
from engine.config.kinds import KINDS
from engine.config.schema import Field
from engine.kong.replies import AnyFields, Name, NoFields, NoItems, Time

_Tags = list[str] | NoFields | None
_Ttl = Annotated[float, Meta(ge=-1e11, le=1e11)] | None
_Id = Annotated[str, Meta(min_length=1, max_length=256)]


class _Reference(Struct, gc=False):
    id: _Id


class _Row(Struct, kw_only=True, gc=False):
    """Of a type that is not open-source Kong's, which may have no id."""

    id: _Id = "none"
    tags: _Tags = None
    created_at: Time | None = None
    ttl: _Ttl = None


class WrappedGroup(Struct):
    consumer_group: _Row


_SCALARS = {"string": str, "integer": float, "number": float, "boolean": bool}


@cache
def row_form(entity_type: str) -> type:
    """Each field that Kong 3.9 has must be null or of its type. Other fields may be anything."""
    schema = shipped(f"{RELEASES[-1]}-postgres").schemas.of(entity_type)
    if entity_type not in KINDS or schema is None:
        return _Row
    fields: list[Any] = [
        (name, _form(field) | None, None)
        for name, field in schema.fields.items()
        if name not in _Row.__struct_fields__ and _form(field)
    ]
    needed: dict[str, list[Any]] = {
        "plugins": [("name", Name)],
        "targets": [("upstream", _Reference), ("target", str)],
    }
    given = [("id", _Id), *needed.get(entity_type, ())]
    fields = given + [field for field in fields if field[0] not in dict(given)]
    return msgspec.defstruct(entity_type, fields, bases=(_Row,), kw_only=True)


def _form(field: Field) -> Any:
    if field.type in ("array", "set") and field.elements:
        return list[_form(field.elements) or Any] | NoFields  # type: ignore[misc]
    if field.type == "map" and field.values:
        return dict[str, _form(field.values) or Any] | NoItems  # type: ignore[misc]
    if field.type == "record":
        return AnyFields | NoItems
    return _Reference if field.type == "foreign" else _SCALARS.get(field.type)


_Scalar = str | float | bool | None
_Names = list[str]


class _Pattern(Struct):
    pattern: str


class _Patterns(Struct):
    patterns: _Names


class _Replacement(Struct):
    path: _Names


class _Deprecation(Struct):
    replaced_with: list[_Replacement] | NoFields | None = None


class _Conditional(Struct):
    if_field: str
    if_match: "_Rules | NoItems"
    then_field: str
    then_match: "_Rules | NoItems"


class _ConditionalOneOf(Struct):
    if_field: str
    if_match: "_Rules | NoItems"
    then_at_least_one_of: _Names
    else_match: "_Rules | NoItems" = msgspec.field(default_factory=lambda: _Rules())
    else_then_at_least_one_of: _Names = []


class _Sets(Struct):
    set1: _Names
    set2: _Names


class _EntityCheck(Struct):
    conditional: _Conditional | msgspec.UnsetType = msgspec.UNSET
    conditional_at_least_one_of: _ConditionalOneOf | msgspec.UnsetType = msgspec.UNSET
    mutually_exclusive_sets: _Sets | msgspec.UnsetType = msgspec.UNSET
    at_least_one_of: _Names = []
    only_one_of: _Names = []
    mutually_required: _Names = []
    mutually_exclusive: _Names = []
    distinct: _Names = []


class _Rules(Struct, kw_only=True):
    """The rules that kongtui reads. A default here only says that the rule may be absent."""

    type: str = ""
    reference: str = ""
    fields: "list[dict[str, _Rules]] | NoFields" = []
    shorthand_fields: "list[dict[str, _Rules]] | NoFields" = []
    entity_checks: list[_EntityCheck] | NoFields = []
    elements: "_Rules | msgspec.UnsetType" = msgspec.UNSET
    keys: "_Rules | msgspec.UnsetType" = msgspec.UNSET
    values: "_Rules | msgspec.UnsetType" = msgspec.UNSET
    one_of: list[_Scalar] | NoFields = []
    not_one_of: list[_Scalar] | NoFields = []
    mutually_exclusive_subsets: list[list[_Scalar]] = []
    between: tuple[float, float] = (0, 0)
    gt: float = 0
    len_eq: float = 0
    len_min: float = 0
    len_max: float = 0
    starts_with: str = ""
    match: str = ""
    not_match: str = ""
    match_all: list[_Pattern] = []
    match_none: list[_Pattern] = []
    match_any: _Patterns | msgspec.UnsetType = msgspec.UNSET
    translate_backwards: _Names = []
    deprecation: _Deprecation = msgspec.field(default_factory=_Deprecation)


class SchemaForm(_Rules, kw_only=True):
    fields: Annotated[list[dict[str, _Rules]], Meta(min_length=1)]
