"""The annotations with which generated fields get the JSON form in pydantic's dumps and JSON Schemas."""

import base64
import decimal
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field, GetJsonSchemaHandler, PlainSerializer
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

Int = Annotated[int, Field(ge=-(2**31), lt=2**31)]
Long = Annotated[int, Field(ge=-(2**63), lt=2**63)]
# Pydantic's own base64 has the URL alphabet.
Bytes = Annotated[bytes, PlainSerializer(lambda raw: base64.b64encode(raw).decode(), str, when_used="json")]
# Pydantic would write a small one with an exponent.
Decimal = Annotated[decimal.Decimal, PlainSerializer(lambda number: f"{number:f}", str, when_used="json")]


@dataclass(frozen=True, eq=False)
class Keywords:
    """A type's constraints, for its JSON Schema. The judge enforces them."""

    keywords: Mapping[str, Any]

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        return {**handler(schema), **self.keywords}


@dataclass(frozen=True)
class Wrapper:
    """The name under which a union's branch is written, for its JSON Schema."""

    name: str

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        properties = {self.name: handler(schema)}
        return {"type": "object", "properties": properties, "required": [self.name], "additionalProperties": False}
