"""Writing text that a model or a file chose, so that it cannot drive the terminal."""

import sys

# Control characters but the tab and the newline, and those that reorder what follows them.
_UNSAFE = (
    *range(9),
    *range(11, 32),
    *range(127, 160),
    *range(0x202A, 0x202F),
    *range(0x2066, 0x206A),
)
_SHOWN = {code: ascii(chr(code))[1:-1] for code in _UNSAFE} | {ord("\r"): ""}


def printable(text: str) -> str:
    return text.translate(_SHOWN)


def note(message: object) -> None:
    print(printable(str(message)), file=sys.stderr)
