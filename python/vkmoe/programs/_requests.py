"""The fields of OpenAI's requests: those that are used, ignored and refused."""

import codecs
import json
from dataclasses import fields, replace
from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic_core
from pydantic import BaseModel, BeforeValidator, Field, ValidationError, model_validator

from .. import Sampling
from ._refusal import Refusal

_MOST_STOPS, _LONGEST_STOP = 64, 256


class _Fields(BaseModel, strict=True, extra="forbid"):
    """A JSON object in which null means absent."""

    # Fields that could not change the answer, and the values at which unsupported ones do not.
    ignored: ClassVar[set[str]] = set()
    neutral: ClassVar[dict[str, list[object]]] = {}

    @model_validator(mode="before")
    @classmethod
    def _drop_idle_fields(cls, given: object) -> object:
        if not isinstance(given, dict):
            raise ValueError("must be a JSON object")
        return {
            name: value
            for name, value in given.items()
            if not (value is None or name in cls.ignored or value in cls.neutral.get(name, ()))
        }

    @classmethod
    def parse(cls, body: bytes) -> Self:
        try:
            given = pydantic_core.from_json(body.removeprefix(codecs.BOM_UTF8), allow_inf_nan=False)
            return cls.model_validate(given)
        except ValidationError as error:
            problems = error.errors(include_url=False, include_input=False)
            # An unsupported field explains more than the missing one that it stands in for.
            raise cls._refusal(min(problems, key=lambda p: p["type"] == "missing")) from None
        except ValueError as error:
            raise Refusal(400, f"the body is not JSON in UTF-8: {error}") from None

    @classmethod
    def _refusal(cls, problem: pydantic_core.ErrorDetails) -> Refusal:
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in problem["loc"])
        param = "".join(steps)[1:200]
        if problem["type"] != "extra_forbidden":
            reason = problem["msg"].removeprefix("Value error, ")
            return Refusal(400, f"{param or 'the body'}: {reason}", param=param or None)
        message = f"{param} is not supported"
        if param in cls.neutral:
            message += f", except as {' or '.join(map(json.dumps, cls.neutral[param]))}"
        return Refusal(400, message, param=param, code="unsupported_parameter")


class _StreamOptions(_Fields):
    ignored = {"include_obfuscation"}

    include_usage: bool = False


class Request(_Fields):
    ignored = {"user"}
    neutral = {"n": [1], "frequency_penalty": [0], "presence_penalty": [0], "logit_bias": [{}]}

    model: str = ""
    stream: bool = False
    stream_options: _StreamOptions = _StreamOptions()
    max_tokens: int | None = Field(None, ge=1)
    stop: Annotated[
        list[Annotated[str, Field(min_length=1, max_length=_LONGEST_STOP)]],
        Field(max_length=_MOST_STOPS, fail_fast=True),
        BeforeValidator(lambda stop: [stop] if isinstance(stop, str) else stop),
    ] = []
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    repetition_penalty: float | None = None
    seed: int | None = None

    def arguments(self, defaults: Sampling) -> dict[str, Any]:
        """Those of `Model.generate`."""
        rules = {field.name for field in fields(Sampling)}
        sampling = replace(defaults, **self.model_dump(include=rules, exclude_none=True))
        return {"sampling": sampling, "stop": self.stop, "max_tokens": self.max_tokens}


def _one_prompt(prompt: object) -> object:
    if isinstance(prompt, list) and len(prompt) == 1 and not isinstance(prompt[0], int):
        prompt = prompt[0]
    if isinstance(prompt, str) or (isinstance(prompt, list) and set(map(type, prompt)) <= {int}):
        return prompt
    raise ValueError("must be one text or one list of token ids; send a request for each prompt")


class CompletionRequest(Request):
    neutral = Request.neutral | {"best_of": [1], "echo": [False], "suffix": [""]}

    prompt: Annotated[str | list[int], BeforeValidator(_one_prompt)]
    max_tokens: int | None = Field(16, ge=1)

    def arguments(self, defaults: Sampling) -> dict[str, Any]:
        return super().arguments(defaults) | {"prompt": self.prompt}


class _Part(_Fields):
    ignored = {"prompt_cache_breakpoint"}

    type: Literal["text"]
    text: str


def _as_parts(content: object) -> object:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


class _Message(_Fields):
    # Clients send an answer back as they got it.
    ignored = {"reasoning_content", "annotations"}
    neutral = {"tool_calls": [[]]}

    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[list[_Part], Field(fail_fast=True), BeforeValidator(_as_parts)]
    name: str | None = None

    def for_template(self) -> dict[str, str]:
        role = "system" if self.role == "developer" else self.role
        message = {"role": role, "content": "\n".join(part.text for part in self.content)}
        return message | ({"name": self.name} if self.name else {})


class _TemplateSwitches(_Fields):
    enable_thinking: bool | None = None
    thinking: bool | None = None


class ChatRequest(Request):
    ignored = Request.ignored | {
        "metadata",
        "parallel_tool_calls",
        "prompt_cache_key",
        "prompt_cache_options",
        "prompt_cache_retention",
        "safety_identifier",
        "service_tier",
    }
    neutral = Request.neutral | {
        "function_call": ["none", "auto"],
        "functions": [[]],
        "logprobs": [False],
        "modalities": [["text"]],
        "response_format": [{"type": "text"}],
        "store": [False],
        "tool_choice": ["none", "auto"],
        "tools": [[]],
        "top_logprobs": [0],
        "verbosity": ["medium"],
    }

    messages: list[_Message] = Field(min_length=1, fail_fast=True)
    max_completion_tokens: int | None = Field(None, ge=1)
    reasoning_effort: Literal["low", "medium", "high"] | None = None
    chat_template_kwargs: _TemplateSwitches = _TemplateSwitches()

    def arguments(self, defaults: Sampling) -> dict[str, Any]:
        variables = self.chat_template_kwargs.model_dump(exclude_none=True)
        if self.reasoning_effort:
            variables["reasoning_effort"] = self.reasoning_effort
        return super().arguments(defaults) | {
            "prompt": [message.for_template() for message in self.messages],
            "max_tokens": self.max_completion_tokens or self.max_tokens,
            "variables": variables,
        }
