"""One reply's ids, as they come, to its answer and its reasoning."""

import codecs
from collections.abc import Mapping, Sequence

from .._errors import ArgumentError
from ._pieces import Pieces

_OPEN, _CLOSE = "<think>", "</think>"
_CLOSINGS = _CLOSE, "\n" + _CLOSE
# gpt-oss writes <|start|>assistant<|channel|>NAME<|message|>TEXT<|end|>.
_START, _CHANNEL, _MESSAGE = "<|start|>", "<|channel|>", "<|message|>"
_OPENINGS = _OPEN.encode(), f"{_CHANNEL}analysis{_MESSAGE}".encode()
_PROMPT_TAIL = 16  # tokens, which hold any opening
_MOST_LEADING_SPACES = 16  # before <think>
_MOST_HEADER_CHARACTERS = 200


def _cut(text: str, ends: Sequence[str]) -> tuple[str, str, bool]:
    """The text before the first of `ends` to be complete, the text after it, and True. If there
    is none: the text that can begin none, the rest, and False."""
    found = [(at + len(end), at) for end in ends if (at := text.find(end)) >= 0]
    if found:
        after, at = min(found)
        return text[:at], text[after:], True
    held = len(text)
    for end in ends:
        at = text.find(end[0], 0, held)
        while at >= 0 and not end.startswith(text[at:]):
            at = text.find(end[0], at + 1, held)
        held = held if at < 0 else at
    return text[:held], text[held:], False


class Reader:
    """From `Tokenizer.reader`. Special tokens give no text.

    `stopped` says that a stop string has come in the answer. It is left out, with all after it.
    """

    def __init__(
        self,
        pieces: Pieces,
        specials: Mapping[int, str],
        prompt: Sequence[int],
        chat: bool,
        stop: Sequence[str],
    ) -> None:
        self._stop = (stop,) if isinstance(stop, str) else tuple(stop)
        if not all(text and isinstance(text, str) for text in self._stop):
            raise ArgumentError("each stop string must be a string of at least one character")
        self.stopped = False
        self._pieces, self._specials = pieces, specials
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._has_channels = chat and {_CHANNEL, _MESSAGE} <= set(specials.values())

        tail = [int(id) for id in prompt[-_PROMPT_TAIL:]]
        opened = b"".join(pieces[id] for id in tail).rstrip().endswith(_OPENINGS)
        self._is_reasoning = chat and opened
        self._may_open = chat and not self._has_channels
        self._header: str | None = None  # of a channel, while it is being read
        self._drops_space = pieces.has_prefix and (chat or all(id in specials for id in tail))
        self._drops_newlines = self._is_reasoning
        self._held = ""  # may begin a marker
        self._held_answer = ""  # may begin a stop string

    def push(self, id: int) -> tuple[str, str]:
        """The new answer and the new reasoning, in whole characters."""
        if self.stopped:
            return "", ""
        special = self._specials.get(id)
        if special is None or special in (_OPEN, _CLOSE):
            return self._read(self._decoder.decode(self._pieces[id]))
        if self._has_channels and special in (_START, _CHANNEL):
            self._header = ""
        elif self._header is not None and special == _MESSAGE:
            # Commentary is for the user, unless it is addressed to a tool.
            self._is_reasoning = "analysis" in self._header or "to=" in self._header
            self._header = None
        return "", ""

    def flush(self) -> tuple[str, str]:
        """What was held back, at the end of the reply."""
        if self.stopped:
            return "", ""
        self._may_open = False
        answer, reasoning = self._read(self._decoder.decode(b"", True))
        if not self.stopped:
            answer, reasoning = answer + self._held_answer, reasoning + self._held
        self._held = self._held_answer = ""
        return answer, reasoning

    def _read(self, text: str) -> tuple[str, str]:
        if self._header is not None:
            self._header = (self._header + text)[:_MOST_HEADER_CHARACTERS]
            return "", ""
        if self._drops_space and text:
            text, self._drops_space = text.removeprefix(" "), False
        text, self._held = self._held + text, ""
        if self._may_open:
            start = text.lstrip()
            if _OPEN.startswith(start[: len(_OPEN)]):
                if len(start) >= len(_OPEN):
                    text = start.removeprefix(_OPEN)
                    self._is_reasoning = self._drops_newlines = True
                elif len(text) - len(start) <= _MOST_LEADING_SPACES:
                    self._held = text
                    return "", ""
            self._may_open = False

        reasoning = ""
        if self._is_reasoning:
            if self._has_channels:
                return "", text
            reasoning, text, closed = _cut(self._trim(text), _CLOSINGS)
            if not closed:
                self._held = text
                return "", reasoning
            self._is_reasoning, self._drops_newlines = False, True
        text = self._trim(text)
        if self._stop:
            text, self._held_answer, self.stopped = _cut(self._held_answer + text, self._stop)
        return text, reasoning

    def _trim(self, text: str) -> str:
        """Without the newlines that follow a marker."""
        if self._drops_newlines:
            text = text.lstrip("\n")
            self._drops_newlines = not text
        return text
