"""The bytes that each id stands for."""

import json
import re
from pathlib import Path

import tokenizers

from .._errors import UnsupportedError

# Byte-level vocabularies write a visible byte as itself, and number the others from U+0100.
_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_HIDDEN = [byte for byte in range(0x100) if byte not in _VISIBLE]
_BYTES = {chr(byte): bytes([byte]) for byte in _VISIBLE}
_BYTES |= {chr(0x100 + index): bytes([byte]) for index, byte in enumerate(_HIDDEN)}

_SENTENCEPIECE_STEPS = {"Replace", "Metaspace", "ByteFallback", "Fuse", "Strip"}


class Pieces:
    """The backend's own decoder gives whole characters only, and a token may hold part of one."""

    def __init__(self, backend: tokenizers.Tokenizer, path: Path) -> None:
        self.size = max(backend.get_vocab().values(), default=-1) + 1
        if self.size > 2 * backend.get_vocab_size():
            raise UnsupportedError(f"{path}: most ids below {self.size} have no token")
        self._model = backend.model
        self._added = {
            id: token.content for id, token in backend.get_added_tokens_decoder().items()
        }
        self._known: dict[int, bytes] = {}
        decoder = (
            json.loads(backend.decoder.__getstate__()) if backend.decoder else {"type": "none"}
        )
        steps = {step["type"]: step for step in decoder.get("decoders", [decoder])}
        self._is_byte_level = set(steps) == {"ByteLevel"}
        if not self._is_byte_level and not set(steps) <= _SENTENCEPIECE_STEPS:
            raise UnsupportedError(
                f"{path}: its tokenizer's decoder is {', '.join(steps)}; vkmoe reads byte-level "
                "and SentencePiece-style vocabularies"
            )
        prepends = steps.get("Metaspace", {}).get("prepend_scheme", "never") != "never"
        # Whether encoding puts a space before a text.
        self.has_prefix = prepends or "Strip" in steps

    def __getitem__(self, id: int) -> bytes:
        if (piece := self._known.get(id)) is None:
            if not 0 <= id < self.size:
                return b""
            piece = self._known[id] = self._convert(id)
        return piece

    def _convert(self, id: int) -> bytes:
        token = self._added.get(id) or self._model.id_to_token(id) or ""
        if self._is_byte_level and id in self._added:
            return token.encode()
        if self._is_byte_level:
            return b"".join(_BYTES.get(letter) or letter.encode() for letter in token)
        if byte := re.fullmatch("<0x([0-9A-F]{2})>", token):
            return bytes.fromhex(byte[1])
        is_special = id in self._added and token.startswith("<")
        return (token if is_special else token.replace("▁", " ")).encode()
