"""What a layer is. <vkmoe/model.h> defines each field."""

from dataclasses import dataclass
from typing import Any, Literal

from ._options import check_count


@dataclass(frozen=True, kw_only=True)
class Rules:
    """What a layer's weights do not tell: how it chooses, weighs and activates its experts."""

    scoring: Literal["softmax", "sigmoid", "sqrt-softplus"] = "softmax"
    normalize: bool = False
    scale: float = 1.0
    groups: int = 0
    groups_kept: int = 0
    group_best: int = 0
    activation: str = "swiglu"  # a name in <vkmoe/tables.h>
    clamp: float = 0.0
    shared_clamp: float = 0.0

    def __post_init__(self) -> None:
        for name in "groups", "groups_kept", "group_best":
            check_count(name, getattr(self, name))


@dataclass(frozen=True, kw_only=True)
class Description:
    """A layer's shape, formats (of gate, up and down) and rules. A size of 0 means none."""

    hidden: int
    experts: int
    top_k: int
    width: int
    shared_width: int
    hash_rows: int
    formats: tuple[str, ...]
    shared_formats: tuple[str, ...]
    biased: bool
    shared_gated: bool
    router_biased: bool
    selection_biased: bool
    device_bytes: int
    rules: Rules


def description_of(fields: dict[str, Any]) -> Description:
    fields["rules"] = Rules(**fields["rules"])
    return Description(**fields)
