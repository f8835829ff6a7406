"""Schemas as pydantic emits them, and as people write them."""

import datetime
import enum
import uuid
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter


class Colour(enum.Enum):
    RED = "red"
    REDDISH = "reddish"
    GREEN = 'vert "é"'


class Address(BaseModel):
    city: str = Field(min_length=2, max_length=12, description="Where")
    floor: int | None = None


class Person(BaseModel):
    model_config = ConfigDict(extra="forbid")
    name: str
    age: int = Field(ge=0, le=130)
    home: Address
    colour: Colour = Colour.RED


class Tree(BaseModel):
    value: int
    children: list["Tree"] = Field(default=[], max_length=2)


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(gt=0, lt=10)


class Dog(BaseModel):
    kind: Literal["dog"]
    good: bool


class Meeting(BaseModel):
    id: uuid.UUID
    day: datetime.date
    start: datetime.datetime


class Options(BaseModel):
    a: bool | None = None
    b: float | None = None
    c: Literal[1, "1", None] = None


TYPES = {
    "nested": Person,
    "recursive": Tree,
    "union": Cat | Dog,
    "tagged union": Annotated[Cat | Dog, Field(discriminator="kind")],
    "formats": Meeting,
    "all optional": Options,
    "enum": Colour,
    "bounded list": Annotated[list[int], Field(min_length=2, max_length=4)],
    "list of models": Annotated[list[Address], Field(min_length=1, max_length=2)],
    "tuple": tuple[bool, int, Colour],
    "map": dict[str, int],
    "any values": dict[str, Any],
    "probability": Annotated[float, Field(gt=0, le=1)],
    "temperature": Annotated[float, Field(ge=-273.15, lt=-0.5)],
    "year": Annotated[int, Field(ge=1987, le=2113)],
    "short text": Annotated[str, Field(min_length=3, max_length=5)],
}

SCHEMAS = {name: TypeAdapter(kind).json_schema() for name, kind in TYPES.items()} | {
    "any": {},
    "several types": {"type": ["integer", "null"], "exclusiveMaximum": -7},
    "constant": {"const": {"a": [1.5, "é\n", None]}},
    "odd keys": {
        "type": "object",
        "properties": {'"é"\\': {"type": "null"}, "": {"type": "boolean"}, "never": False},
        "required": ["", "unlisted"],
        "additionalProperties": {"type": "array", "maxItems": 0},
    },
}
