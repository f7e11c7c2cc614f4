"""How a model's next id is chosen."""

import secrets
from dataclasses import dataclass
from numbers import Integral, Real

from . import _native
from ._errors import ArgumentError

# A float32 holds these, and their inverses.
_LEAST, _MOST = 1e-30, 1e30
_RANGES: dict[str, tuple[type, float, float]] = {
    "temperature": (Real, 0, _MOST),
    "top_k": (Integral, 0, 2**32 - 1),
    "top_p": (Real, 0, 1),
    "min_p": (Real, 0, 1),
    "repetition_penalty": (Real, _LEAST, _MOST),
    "repetition_window": (Integral, 0, 2**32 - 1),
    "seed": (Integral, -(2**63), 2**64 - 1),
}


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """The rules of <vkmoe/sequences.h>. As it comes, the likeliest id wins.

    A `seed` repeats a reply. Without one, each generation draws its own.
    """

    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    repetition_penalty: float = 1.0
    repetition_window: int = 0
    seed: int | None = None

    def __post_init__(self) -> None:
        for name, (kind, least, most) in _RANGES.items():
            value = getattr(self, name)
            if name == "seed" and value is None:
                continue
            if not isinstance(value, kind) or not least <= value <= most:  # type: ignore[operator]
                what = "a number" if kind is Real else "a whole number"
                raise ArgumentError(
                    f"{name} is {value!r}, but must be {what} from {least} to {most}"
                )


def sampling_fields(sampling: Sampling) -> "_native._Sampling":
    if not isinstance(sampling, Sampling):
        raise ArgumentError(f"sampling is {sampling!r}, but must be a vkmoe.Sampling")
    return (
        # The library reads a top_p of 0 as none, where it means the likeliest id alone.
        sampling.temperature if min(sampling.temperature, sampling.top_p) >= _LEAST else 0.0,
        sampling.top_k,
        sampling.top_p,
        sampling.min_p,
        sampling.repetition_penalty,
        sampling.repetition_window,
        secrets.randbits(64) if sampling.seed is None else int(sampling.seed),
    )
