"""A model's tokenizer."""

import os
from collections.abc import Iterable, Sequence
from itertools import takewhile

from .._errors import ArgumentError, UnsupportedError
from .._hub import locate
from ._folder import read_folder
from ._gguf import is_gguf, read_gguf
from ._pieces import Pieces
from ._reader import Reader
from ._specials import Specials
from ._stored import blaming
from ._template import Messages, Template


class Tokenizer:
    """From a folder, a file in one, a GGUF, or a name on the hub. Threads may share it.

    `size` is the highest id plus one, `stop_ids` end a reply, and `sampling` has the model's own
    defaults as keywords of `vkmoe.Sampling`.
    """

    def __init__(self, source: str | os.PathLike[str], *, revision: str | None = None) -> None:
        self.path = path = locate(source, revision=revision, weights=False)
        with blaming(path):
            folder = path if path.is_dir() else path.parent
            stored = read_gguf(path) if is_gguf(path) else read_folder(folder)
            self._pieces = Pieces(stored.backend, path)
            probe = stored.backend.encode("a")
            self._specials = Specials(stored.backend, self._pieces.size)
        added = len(list(takewhile(bool, probe.special_tokens_mask)))
        self._before: list[int] = probe.ids[:added]
        self._after: list[int] = probe.ids[added + probe.special_tokens_mask.count(0) :]
        self._spellings = {id: text for text, id in self._specials.ids.items()}
        self._template = None
        if stored.template:
            self._template = Template(
                stored.template, stored.template_path, stored.named, self._specials
            )
        self.size = self._pieces.size
        self.stop_ids = frozenset(stored.stop_ids)
        self.sampling = stored.sampling
        self.has_template = self._template is not None

    def encode(self, text: str, *, special: bool = False, start: bool = True) -> list[int]:
        """`special` lets the text spell special tokens. `start` adds those that the tokenizer puts
        around any text, such as BOS."""
        if not isinstance(text, str):
            raise ArgumentError(f"the text must be a string, not {type(text).__name__}")
        ids = self._encode(self._specials.mark(text) if special else text)
        return self._before + ids + self._after if start else ids

    def render(self, messages: Messages, /, **variables: object) -> str:
        """The chat as text, with the prompt for a reply. The template also sees `variables`."""
        return self._specials.unmark(self._require_template().render(messages, variables))

    def encode_chat(self, messages: Messages, /, **variables: object) -> list[int]:
        """The ids of `render`. A special token that a message or a variable spells stays text."""
        return self._encode(self._require_template().render_to_encode(messages, variables))

    def decode(self, ids: Iterable[int]) -> str:
        """With special tokens spelled out. An id that the tokenizer lacks gives no text."""
        text = b"".join(self._pieces[int(id)] for id in ids).decode(errors="replace")
        return text.removeprefix(" ") if self._pieces.has_prefix else text

    def reader(self, prompt: Sequence[int], *, chat: bool, stop: Sequence[str] = ()) -> Reader:
        """For the reply to `prompt`. Reasoning is kept apart only in a `chat`."""
        return Reader(self._pieces, self._spellings, prompt, chat, stop)

    def _encode(self, marked: str) -> list[int]:
        with blaming(self.path):
            return self._specials.encode(marked)

    def _require_template(self) -> Template:
        if self._template is None:
            raise UnsupportedError(
                f"{self.path}: the model has no chat template; give it plain text, or name a "
                "tokenizer that has one with --tokenizer (in Python, tokenizer=)"
            )
        return self._template

    def __repr__(self) -> str:
        return f"<vkmoe.text.Tokenizer {self.path}: {self.size} tokens>"
