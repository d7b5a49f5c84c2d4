"""Usage: sdk_types.py, with a JSON array of [protocol, request body] on standard input.

Checks each body against the types of the provider's own SDK. Prints a JSON array of what is wrong with each.
"""

import collections.abc
import functools
import json
import sys
import types
import typing
from typing import Any

import pydantic
import typing_extensions
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from google.genai import types as genai
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

WRAPPERS = (typing_extensions.Required, typing_extensions.NotRequired, typing.Annotated)
TYPED_DICTS = {
    "anthropic_messages": MessageCreateParamsStreaming,
    "openai_chat": CompletionCreateParamsStreaming,
    "openai_responses": ResponseCreateParamsStreaming,
}


class GeminiRequest(pydantic.BaseModel, extra="forbid"):
    """The SDK has a type for each part of the body, and none for the whole."""

    contents: list[genai.Content]
    systemInstruction: genai.Content
    generationConfig: genai.GenerationConfig
    tools: list[genai.Tool] = []


@functools.cache
def fields_of(typed_dict: type) -> dict[str, Any]:
    return typing_extensions.get_type_hints(typed_dict, include_extras=True)


def object_faults(value: Any, typed_dict: type, path: str) -> list[str]:
    """pydantic would let an unknown key pass, and would not look into a list until it is read."""
    if not isinstance(value, dict):
        return [f"{path} is not an object"]
    fields = fields_of(typed_dict)
    required = {key for key, kind in fields.items() if typing.get_origin(kind) is typing_extensions.Required}
    found = [f"{path} lacks {key}" for key in required - value.keys()]
    for key, member in value.items():
        found += faults(member, fields[key], f"{path}.{key}") if key in fields else [f"{path}.{key} is unknown"]
    return found


def faults(value: Any, kind: Any, path: str) -> list[str]:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if isinstance(kind, typing_extensions.TypeAliasType):
        return faults(value, kind.__value__, path)
    if origin in WRAPPERS:
        return faults(value, arguments[0], path)
    if origin in (typing.Union, types.UnionType):
        return min((faults(value, choice, path) for choice in arguments), key=len)
    if typing_extensions.is_typeddict(kind):
        return object_faults(value, kind, path)
    if origin in (typing.Literal, typing_extensions.Literal):
        fits = value in arguments
    elif origin in (dict, collections.abc.Mapping):
        fits = isinstance(value, dict)
    elif origin is not None:
        if not isinstance(value, list):
            return [f"{path} is not a list"]
        return [fault for at, item in enumerate(value) for fault in faults(item, arguments[0], f"{path}.{at}")]
    else:
        fits = isinstance(value, kind)
    return [] if fits else [f"{path} is not a {kind}"]


def check(protocol: str, body: Any) -> list[str]:
    if protocol in TYPED_DICTS:
        return faults(body, TYPED_DICTS[protocol], "body")
    try:
        GeminiRequest.model_validate_json(json.dumps(body))
    except pydantic.ValidationError as wrong:
        return [f"{error['loc']}: {error['msg']}" for error in wrong.errors()]
    return []


json.dump([check(protocol, body) for protocol, body in json.load(sys.stdin)], sys.stdout)
