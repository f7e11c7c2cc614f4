"""Cutting a checkpoint's experts into narrower ones."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from . import _native
from ._checkpoint import Source, as_checkpoint
from ._description import Description, description_of
from ._errors import Notice
from ._forward import Progress
from ._options import check_count


@dataclass(frozen=True, kw_only=True)
class Segmentation:
    """`model` is the folder or GGUF to open. `before` and `after` describe the last MoE layer."""

    model: Path
    before: Description
    after: Description
    blocks: int
    tensor_bytes: int
    compensation: Literal["none", "scale", "down_weights"]
    changes_function: bool
    needs_vkmoe: bool
    notes: tuple[str, ...]


def segment(
    model: Source,
    output: str | os.PathLike[str],
    *,
    factor: int,
    shared: int = 0,
    progress: Progress | None = None,
) -> Segmentation:
    """Writes a checkpoint with `factor` times the experts and top_k, and the same outputs.

    `shared` makes so many of them shared, which changes the outputs. `output` is a new or empty
    folder; an exception in `progress(done_bytes, total_bytes)`, or Ctrl-C, leaves nothing there.
    Each of the result's notes is also a `vkmoe.Notice`.
    """
    checkpoint = as_checkpoint(model)
    # The work has a handle of its own, which would not see a change since this one was opened.
    checkpoint.read_router(checkpoint.moe_layers[0])
    path, groups = checkpoint._origin
    counts = check_count("factor", factor), check_count("shared", shared)
    fields = _native.segment(os.fsencode(path), groups, os.fsencode(output), *counts, progress)
    file = os.fsdecode(fields.pop("file"))
    fields["model"] = Path(output, "" if file == "config.json" else file)
    fields["notes"] = tuple(fields["notes"])
    for state in "before", "after":
        fields[state] = description_of(fields[state])
    for note in fields["notes"]:
        warnings.warn(note, Notice, stacklevel=2)
    return Segmentation(**fields)
