"""The policy described for editors, as a JSON Schema, and for people, as docs/policy.md."""

from collections.abc import Iterator
from typing import Any

from msgspec import inspect as types

from rebalancer.policy.convert import default_of, layout, plain
from rebalancer.policy.descriptions import FIELDS, LIFTS, PAGE
from rebalancer.policy.schema import Policy
from rebalancer.policy.values import DURATION_SYNTAX, Duration


def json_schema() -> dict[str, Any]:
    definitions = {section.cls.__name__: _object(section) for section in _sections()}
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "Rebalancer policy"}
    return head | definitions.pop("Policy") | {"$defs": definitions}


def markdown() -> str:
    lines = [PAGE]
    for section in _sections():
        lines += [
            f"## {section.cls.__name__}",
            "",
            "| Key | Type | Default | Meaning |",
            "|-|-|-|-|",
        ]
        for field in section.fields:
            cells = (
                f"`{field.encode_name}`",
                _type_name(field.type),
                _default_text(field),
                _description(section, field),
            )
            lines.append(f"| {' | '.join(cells)} |")
        lines.append("")
    lines += ["## Lifts", "", "| Name | Lets these pods go |", "|-|-|"]
    lines += [f"| `{name}` | {meaning} |" for name, meaning in LIFTS.items()]
    return "\n".join(lines) + "\n"


def _sections() -> list[types.StructType]:
    return list({section.cls: section for section in _within(layout(Policy))}.values())


def _within(kind: types.Type) -> Iterator[types.StructType]:
    match kind:
        case types.StructType():
            yield kind
            for field in kind.fields:
                yield from _within(field.type)
        case types.UnionType():
            yield from _within(kind.types[0])
        case types.VarTupleType():
            yield from _within(kind.item_type)


def _description(section: types.StructType, field: types.Field) -> str:
    for owner in section.cls.__mro__:
        if text := FIELDS.get(owner.__name__, {}).get(field.encode_name):
            return text
    raise LookupError(f"describe {section.cls.__name__}.{field.encode_name} in descriptions.py")


def _object(section: types.StructType) -> dict[str, Any]:
    properties = {}
    for field in section.fields:
        default = {} if field.required else {"default": plain(default_of(field))}
        about = {"description": _description(section, field)}
        properties[field.encode_name] = about | _json_type(field.type) | default
    return {
        "type": "object",
        "properties": properties,
        "required": [field.encode_name for field in section.fields if field.required],
        "additionalProperties": False,
    }


def _json_type(kind: types.Type) -> dict[str, Any]:
    match kind:
        case types.StructType():
            return {"$ref": f"#/$defs/{kind.cls.__name__}"}
        case types.UnionType():
            return {"anyOf": [_json_type(option) for option in kind.types]}
        case types.VarTupleType():
            return {"type": "array", "items": _json_type(kind.item_type)}
        case types.DictType():
            return {"type": "object", "additionalProperties": _json_type(kind.value_type)}
        case types.IntType() | types.FloatType():
            name = "integer" if isinstance(kind, types.IntType) else "number"
            bounds = {"type": name, "minimum": kind.ge, "maximum": kind.le}
            return {key: value for key, value in bounds.items() if value is not None}
        case types.EnumType():
            return {"enum": [member.value for member in kind.cls]}
        case types.LiteralType():
            return {"enum": list(kind.values)}
        case types.CustomType(cls=cls) if cls is Duration:
            return {"type": "string", "pattern": DURATION_SYNTAX}
        case types.CustomType():
            return {"type": ["string", "object"]}
    return {"type": {types.BoolType: "boolean", types.NoneType: "null"}.get(type(kind), "string")}


def _type_name(kind: types.Type) -> str:
    match kind:
        case types.StructType():
            return f"[{kind.cls.__name__}](#{kind.cls.__name__.lower()})"
        case types.UnionType():
            return " or ".join(_type_name(t) for t in kind.types if t != types.NoneType())
        case types.VarTupleType():
            return f"list of {_type_name(kind.item_type)}"
        case types.DictType():
            return f"map to {_type_name(kind.value_type)}"
        case types.CustomType():
            return "duration" if kind.cls is Duration else "selector"
        case types.FloatType(le=100):
            return "per cent"
    schema = _json_type(kind)
    if "enum" in schema:
        return ", ".join(f"`{choice}`" for choice in schema["enum"] if choice)
    return str(schema["type"])


def _default_text(field: types.Field) -> str:
    if field.required:
        return "required"
    default = plain(default_of(field))
    if default in (None, "", [], {}):
        return ""
    return f"`{str(default).lower() if isinstance(default, bool) else default}`"


if __name__ == "__main__":
    print(markdown(), end="")
