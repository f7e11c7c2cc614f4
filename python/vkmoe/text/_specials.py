"""Special tokens that no text can spell.

The backend is told to ignore their spellings. Each gets an alias, its spelling behind a random
mark, and only text that may hold special tokens is given the mark.
"""

import re
import secrets
from collections.abc import Iterable
from itertools import groupby
from os.path import commonprefix

import tokenizers

from .._errors import ArgumentError

# DeepSeek's markers of turns look like this, though its files do not call them special.
_LOOKS_SPECIAL = re.compile(r"<\|.+\|>|<\uff5c.+\uff5c>")


def _longest_of(words: Iterable[str]) -> str:
    """A pattern in the shape of a trie. A flat one would try a thousand words at each "<"."""
    branches = []
    for _, group in groupby(sorted(words, reverse=True), key=lambda word: word[:1]):
        alike = list(group)
        stem = commonprefix(alike)
        rest = _longest_of(word[len(stem) :] for word in alike) if len(alike) > 1 else ""
        branches.append(re.escape(stem) + rest)
    return f"(?:{'|'.join(branches)})" if branches else "(?!)"


class Specials:
    """Changes the backend, which then encodes only through `encode`."""

    def __init__(self, backend: tokenizers.Tokenizer, size: int) -> None:
        tokens = {
            id: token
            for id, token in backend.get_added_tokens_decoder().items()
            if token.special or _LOOKS_SPECIAL.fullmatch(token.content)
        }
        self.ids = {token.content: id for id, token in tokens.items()}
        self._backend = backend
        self._mark = f"{secrets.randbits(128):039}"  # digits outlast a template's filters
        spellings = _longest_of(self.ids)
        self._spelled = re.compile(spellings)
        self._marked = re.compile(f"({self._mark})?({spellings})")
        aliases = [
            tokenizers.AddedToken(
                self._mark + token.content,
                lstrip=token.lstrip,
                rstrip=token.rstrip,
                normalized=False,
            )
            for token in tokens.values()
        ]
        backend.add_special_tokens(list(tokens.values()))
        # New ids count on from the number of tokens, which gaps keep below the highest id.
        gaps = size - backend.get_vocab_size()
        backend.add_tokens([*(f"{gap}:{self._mark[::-1]}" for gap in range(gaps)), *aliases])
        backend.encode_special_tokens = True

        # A vocabulary's own merges may add up to a special token, which is then spelled out.
        unknown = getattr(backend.model, "unk_token", None)
        self._meanings = {
            id: [piece.id for letter in text for piece in backend.model.tokenize(letter)]
            for text, id in self.ids.items()
            if text != unknown and backend.model.token_to_id(text) is not None
        }
        for id, token in backend.get_added_tokens_decoder().items():
            if token.content.startswith(self._mark):
                self._meanings[id] = [self.ids[self.unmark(token.content)]]

    def mark(self, text: str) -> str:
        return self._spelled.sub(rf"{self._mark}\g<0>", text)

    def unmark(self, text: str) -> str:
        return text.replace(self._mark, "")

    def list_unmarked(self, text: str) -> list[str]:
        return [spelling for mark, spelling in self._marked.findall(text) if not mark]

    def encode(self, text: str) -> list[int]:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise ArgumentError(
                f"the text is not valid UTF-8: it has the lone surrogate {text[error.start]!r}"
            ) from None
        # Only the calls for a batch release the GIL.
        (encoding,) = self._backend.encode_batch_fast([text], add_special_tokens=False)
        return [meant for id in encoding.ids for meant in self._meanings.get(id, (id,))]
