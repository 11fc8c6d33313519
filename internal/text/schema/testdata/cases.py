"""Writes schemas, each with values and whether the jsonschema package accepts them.

    python testdata/cases.py 40 > testdata/cases.jsonl

The values are in the form that the matcher writes, so the two must agree on every one.
"""
import datetime
import enum
import ipaddress
import json
import pathlib
import random
import sys
import uuid
from typing import Annotated, Literal, Optional, Union

import jsonschema
import pydantic

rng = random.Random(1)
NAMES = ["a", "ab", "b", 'q"\n', "\u00e9"]
PATTERNS = ["^a", "b$", "^[a-b]*$", "[^a]", "^(ab|\u00e9.)$", r"\\|^$"]
SCALARS = [None, True, False, 0, 1, -1, 7, 10, 99, 100, -35, 1234, 0.5, -0.25, 2.75, 9.999, "", "a", "ab", "\u00e9\U0001f600", 'a"\\\n']


def value(depth=2):
    kind = rng.randrange(4 if depth else 2)
    if kind < 2:
        return rng.choice(SCALARS)
    if kind == 2:
        return [value(depth - 1) for _ in range(rng.randrange(4))]
    return {name: value(depth - 1) for name in NAMES if rng.random() < 0.4}


def some(**keywords):
    return {key: make() for key, make in keywords.items() if rng.random() < 0.5}


def schema(depth=2):
    def small():
        return rng.randrange(4)

    def bound():
        return rng.choice([-100, -35, -0.25, 0, 0.5, 1, 7, 9.999, 99.5, 1234])

    def inner():
        return schema(depth - 1)

    def typed(kind: str) -> dict:
        return some(minimum=bound) if kind == "number" else some(maxLength=small)

    names = NAMES[:rng.randrange(len(NAMES) + 1)]
    return rng.choice([
        lambda: rng.choice([True, False, {}, {"type": ["null", "boolean"]}, {"const": value(1)}]),
        lambda: {"enum": rng.sample(SCALARS, 6)} | some(type=lambda: rng.choice(["string", "integer", "number"])),
        lambda: {"type": rng.choice(["integer", "number"])} | some(minimum=bound, exclusiveMaximum=bound),
        lambda: {"type": rng.choice(["integer", "number"])} | some(exclusiveMinimum=bound, maximum=bound),
        lambda: {"type": ["string", "null"]} | some(minLength=small, maxLength=small),
        lambda: {"type": "string", "pattern": rng.choice(PATTERNS)} | some(minLength=small, maxLength=small),
        lambda: {"oneOf": [{"type": kind, "allOf": [typed(kind)]} for kind in rng.sample(["null", "number", "string"], 2)]},
        lambda: {"type": "object", "propertyNames": {"pattern": rng.choice(PATTERNS)}, "additionalProperties": inner()},
        lambda: {"type": "object", "patternProperties": {rng.choice(PATTERNS): inner()}, "additionalProperties": inner()},
        lambda: {"anyOf": [inner(), inner()]} | some(type=lambda: ["integer", "object", "array"]),
        lambda: {"type": "array"} | some(items=inner, minItems=small, maxItems=small, prefixItems=lambda: [inner(), inner()]),
        lambda: {"type": "array", "items": {"anyOf": [inner(), {"$ref": "#"}]}},
        lambda: {"type": "object", "properties": {name: inner() for name in names}, "required": [n for n in names if rng.random() < 0.3],
                 "additionalProperties": rng.choice([False, inner()])},
    ][0 if depth < 2 else 2:None if depth else 6])()


class Colour(enum.Enum):
    RED = "red"
    GREEN = "gr\u00fcn"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    lives: int = pydantic.Field(ge=1, le=9)


class Dog(pydantic.BaseModel):
    kind: Literal["dog", "puppy"]
    weight: float = pydantic.Field(gt=0, lt=100)


class Person(pydantic.BaseModel):
    """Someone with pets."""
    name: str = pydantic.Field(min_length=1, max_length=12, description="In full")
    born: datetime.date
    colour: Colour = Colour.RED
    pets: list[Annotated[Union[Cat, Dog], pydantic.Field(discriminator="kind")]] = []
    place: Optional[tuple[float, float]] = None
    scores: dict[str, int] = {}
    seen: Optional[datetime.datetime] = None
    key: Optional[uuid.UUID] = None
    friend: Optional["Person"] = None


class Tea(pydantic.BaseModel):
    kind: Literal["tea"] = "tea"


class Jam(pydantic.BaseModel):
    kind: Literal["jam"] = "jam"


class Order(pydantic.BaseModel):
    code: str = pydantic.Field(pattern=r"^[A-Z]{3}-\d{2}$")
    site: Optional[pydantic.HttpUrl] = None
    sizes: dict[Literal["s", "m"], int] = {}
    stock: dict[Annotated[str, pydantic.Field(pattern="^x")], bool] = pydantic.Field({}, max_length=2)
    tints: dict[Colour, float] = pydantic.Field({}, min_length=1)
    item: Union[Tea, Jam] = pydantic.Field(Tea(), discriminator="kind")
    key: Optional[pydantic.UUID4] = None
    host: Optional[ipaddress.IPv6Address] = None
    secret: Optional[pydantic.SecretStr] = pydantic.Field(None, min_length=2)
    file: Optional[pathlib.Path] = None


def write(s, values):
    validator = jsonschema.Draft202012Validator(s, format_checker=jsonschema.FormatChecker())
    texts = {json.dumps(v, ensure_ascii=False, separators=(",", ":")): validator.is_valid(v) for v in values}
    print(json.dumps({"schema": s, "valid": [t for t in texts if texts[t]][:12], "invalid": [t for t in texts if not texts[t]][:12]}))


ann = {"name": "Ann", "born": "2000-02-29"}
write(Person.model_json_schema(), [ann | change for change in [
    {}, {"name": ""}, {"born": "1900-02-29"}, {"born": "2024-02-29"}, {"born": "2023-04-31"}, {"colour": "gr\u00fcn"}, {"colour": "blue"},
    {"pets": [{"kind": "cat", "lives": 9}, {"kind": "puppy", "weight": 0.01}]}, {"pets": [{"kind": "dog", "weight": 0}]},
    {"pets": [{"kind": "cat", "weight": 1}]}, {"place": [1.5, -2e-09]}, {"place": [1]}, {"scores": {"a": 1}}, {"scores": {"a": "1"}},
    {"seen": "2025-03-07T23:59:00.5+01:00"}, {"key": str(uuid.UUID(int=5))}, {"key": "5"}, {"friend": ann | {"friend": ann}}, {"friend": {}}]])
write(Order.model_json_schema(), [{"code": "ABC-12"} | change for change in [
    {}, {"code": "AB-12"}, {"site": "https://shop.example/a"}, {"site": ""}, {"sizes": {"m": 2, "s": 1}}, {"sizes": {"l": 2}},
    {"stock": {"x": True, "xy": False}}, {"stock": {"x": 1}}, {"stock": {"x": True, "xy": True, "xz": True}}, {"tints": {"red": 0.5}},
    {"tints": {}}, {"item": {"kind": "jam"}}, {"item": {}}, {"key": str(uuid.UUID(int=5, version=4))}, {"host": "fe80::1"},
    {"host": "fe80"}, {"secret": "ab"}, {"secret": "a"}, {"file": "a/b"}]])
write({"type": "object"}, [value() for _ in range(50)])
for _ in range(int(sys.argv[1])):
    write(schema(), rng.sample(SCALARS, len(SCALARS)) + [value() for _ in range(150)])
