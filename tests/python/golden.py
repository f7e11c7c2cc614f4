"""Runs a golden case with numpy alone: golden.py CASE"""

import json
import sys
from pathlib import Path

import numpy as np
from files import read_rows

import vkmoe


def check_case(case):
    about = json.loads((case / "case.json").read_text())
    expected = {
        name: np.float32(rows) for name, rows in read_rows(case / "case.safetensors").items()
    }
    layer = vkmoe.Layer.from_checkpoint(case / about["model"], about["layer"])
    output = layer(expected["input"])
    errors = np.linalg.norm(output - expected["output"], axis=1) / np.linalg.norm(output, axis=1)
    assert errors.max() < 5e-3
    assert np.array_equal(np.sort(layer.route(expected["input"])[0]), expected["expert_ids"])
    return errors.max()


if __name__ == "__main__":
    print(vkmoe.__file__, check_case(Path(sys.argv[1])))
