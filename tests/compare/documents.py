"""Result files for compare: made-up ones, and real ones from bench."""

import copy
import json
import statistics

from program import ProgramTest


def cell(tokens=1, time=100.0, spread=0.02, count=41, **changes):
    """Its samples lie evenly within `spread` of `time`, slowest first."""
    samples = [time * (1 + spread * (1 - 2 * i / (count - 1))) for i in range(count)]
    return {
        "shape": "tiny",
        "type": "q4_0",
        "tokens": tokens,
        "status": "ok",
        "path": "plain",
        "median_us": statistics.median(samples),
        "samples_us": samples,
        "settled": True,
        "bytes": 1e5,
        "flops": 4e5 * tokens,
        "floor_us": 10,
        "passes_us": {"up": 60, "down": 30},
        **changes,
    }


def document(*cells, **changes):
    return {
        "format_version": 1,
        "program": "vkmoe",
        "version": "1.0.0",
        "device": {"name": "Made-up", "driver": "none", "kind": "discrete"},
        "disabled": [],
        "precision": "default",
        "seed": 0,
        "skew": 1,
        "ceilings": {"read_gb_s": 10, "plain_tflop_s": 1, "matrix_tflop_s": 4},
        "results": list(cells or [cell()]),
        **changes,
    }


def slowed(original, factor):
    changed = copy.deepcopy(original)
    for result in changed["results"]:
        result["median_us"] *= factor
        result["samples_us"] = [factor * time for time in result["samples_us"]]
    return changed


def verdicts(comparison):
    """Those of the second run."""
    return [row["runs"][1]["verdict"] for row in comparison["cells"]]


class CompareTest(ProgramTest):
    def save(self, *documents):
        paths = [self.folder / f"{index}.json" for index in range(len(documents))]
        for path, content in zip(paths, documents):
            path.write_text(json.dumps(content, indent=1))
        return paths

    def compare(self, *documents, options=(), code=0):
        return self.json("compare", *self.save(*documents), *options, code=code)

    def bench(self, tokens, *options):
        return self.json("bench", "--shape", "tiny", "--tokens", tokens, *options)
