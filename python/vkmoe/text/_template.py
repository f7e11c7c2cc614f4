"""A chat template, whose own special tokens are told apart from any that a message spells."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import jinja2

from .._errors import ArgumentError, FileError
from ._sandbox import compile_template, run_template
from ._specials import Specials

Messages: TypeAlias = Sequence[Mapping[str, str]]

_ROLES = "system", "developer", "user", "assistant", "tool", "observation"


class Template:
    def __init__(self, source: str, path: Path, named: dict[str, str], specials: Specials) -> None:
        self._source, self._path, self._specials = source, path, specials
        self._defaults = {"add_generation_prompt": True, "tools": None, "documents": None} | {
            name: specials.mark(text) for name, text in named.items()
        }

    @cached_property
    def _compiled(self) -> jinja2.Template:
        """On first use, so that a model with a damaged template still continues text."""
        try:
            return compile_template(self._source, self._specials.mark)
        except Exception as error:
            line = (
                f" at line {error.lineno}" if isinstance(error, jinja2.TemplateSyntaxError) else ""
            )
            raise FileError(
                f"{self._path}: the chat template is damaged{line}: {self._cause(error)}"
            ) from None

    def _cause(self, error: Exception) -> str:
        return f"{self._specials.unmark(str(error)) or type(error).__name__!r:.500}"

    def _run(self, messages: Sequence[object], variables: Mapping[str, object]) -> str:
        compiled = self._compiled
        try:
            return run_template(compiled, {**self._defaults, **variables, "messages": messages})
        except Exception as error:
            raise ArgumentError(
                f"the chat template in {self._path.name} fails on these messages: "
                f"{self._cause(error)}"
            ) from None

    def render(self, messages: Messages, variables: Mapping[str, object]) -> str:
        """With a mark on each special token that the template has in its text or its variables."""
        if isinstance(messages, str) or not isinstance(messages, Sequence) or not messages:
            raise ArgumentError("messages must be a list with at least one message")
        for index, message in enumerate(messages):
            for key in "role", "content":
                if not isinstance(message, Mapping) or not isinstance(message.get(key), str):
                    raise ArgumentError(f"messages[{index}] must have a string under {key!r}")
        return self._run([dict(message) for message in messages], variables)

    def render_to_encode(self, messages: Messages, variables: Mapping[str, object]) -> str:
        """Also marks those that the template puts together, as in <|{{ role }}|>. They are the
        ones that remain when the messages say nothing."""
        text = self.render(messages, variables)
        if not (spelled := self._specials.list_unmarked(text)):
            return text
        blanks = [
            _blank(message) | {"role": message["role"] if message["role"] in _ROLES else "user"}
            for message in messages
        ]
        try:
            assembled = self._specials.list_unmarked(self._run(blanks, _blank(variables)))
        except ArgumentError:
            return text
        if not assembled:
            return text
        if spelled != assembled:
            raise ArgumentError(
                "a message spells a special token, which the chat template in "
                f"{self._path.name} cannot tell from those that it puts together"
            )
        return self._specials.mark(self._specials.unmark(text))


def _blank(fields: Mapping[str, object]) -> dict[str, object]:
    return {
        key: re.sub(r"\S", "x", value) if isinstance(value, str) else value
        for key, value in fields.items()
        if str(key).isidentifier() and isinstance(value, str | int | float | None)
    }
