"""A layer's selection bias, and DeepSeek-V3's controller for it."""

import gc
import os

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import Numbers, vector
from ._errors import ArgumentError, UnsupportedError
from ._forward import Array, Forward, Progress
from ._options import check_count, optional_count, optional_real
from ._switches import Switches, switch_counts

# Between two runs of steps, Ctrl-C is seen and other threads get the device.
_MOST_RUN_STEPS = 256
_MOST_RUN_TOKENS = 1 << 18


class Biasing(Forward):
    """The bias ranks the experts, and their weights never contain it. A layer that has none gets
    one of zeros if it is loaded with `selection_bias=True`."""

    def get_bias(self) -> NDArray[np.float32]:
        """A copy, [experts]."""
        self._need_bias()
        bias = np.empty(self.description.experts, np.float32)
        _native.copy_bias(self._handle, bias, False)
        return bias

    def set_bias(self, bias: Numbers) -> None:
        self._need_own_bias()
        values = vector("bias", bias, self.description.experts, np.float32)
        _native.copy_bias(self._handle, values, True)

    def load_bias(self, path: str | os.PathLike[str]) -> None:
        """From a file of `save_bias` or `vkmoe balance --save-bias`, or from a .npy."""
        bias = np.empty(self.description.experts, np.float32)
        _native.copy_bias_file(os.fsencode(path), bias, False)
        self.set_bias(bias)

    def save_bias(self, path: str | os.PathLike[str]) -> None:
        """As safetensors. It replaces only an empty file or an earlier bias of this size."""
        _native.copy_bias_file(os.fsencode(path), self.get_bias(), True)

    def control(
        self,
        x: Array,
        *,
        steps: int = 100,
        rate: float = 0.001,
        step_tokens: int | None = None,
        switches: Switches | None = None,
        progress: Progress | None = None,
    ) -> NDArray[np.float32]:
        """Evens the load, and returns each step's MaxVio from before its update.

        A step routes the next `step_tokens` of x, or all, going round their whole runs. It then
        adds `rate` to the bias of each expert below the mean load, and takes it from each above.
        `progress` gets the steps done and their total. After Ctrl-C the steps so far remain.
        """
        self._need_own_bias()
        view, rows = self._read_float32s(x)
        ids = self._read_token_ids(view, None)
        batch = 0, switch_counts(switches), rows, None, ids, None, None
        tokens = optional_count("step_tokens", step_tokens) or len(rows)
        if not len(rows):
            raise ArgumentError("x has no tokens, but the controller needs some")
        rate = optional_real("rate", rate)
        run = min(_MOST_RUN_TOKENS // tokens + 1, _MOST_RUN_STEPS)
        violations = [np.empty(0, np.float32)]
        for first in range(0, check_count("steps", steps), run):
            violations.append(np.empty(min(run, steps - first), np.float32))
            _native.control(self._handle, batch, first, violations[-1], tokens, rate)
            if progress is not None:
                progress(min(first + run, steps), steps)
        return np.concatenate(violations)

    def _need_own_bias(self) -> None:
        self._need_bias()
        if len(self._copies) > 1:
            gc.collect()  # a dropped model may linger in a cycle
        if len(self._copies) > 1:
            raise UnsupportedError(
                "a deep copy shares this layer's bias, and would change with it: drop the copy, or "
                "load the layer a second time"
            )

    def _need_bias(self) -> None:
        if self.description.hash_rows:
            raise ArgumentError("a hash layer takes its experts from a table, and so has no bias")
        if not self.description.selection_biased:
            raise ArgumentError(
                "the layer has no selection bias: load it with selection_bias=True for one of zeros"
            )
