"""Segments with the program, and runs layers with the CPU reference that VKMOE_REFERENCE names."""

import itertools
import json
import math
import os
import subprocess

from checkpoints import write_model, write_tokens
from files import read_rows
from program import EMULATOR, ProgramTest


def config_of(folder):
    return json.loads((folder / "config.json").read_text())


def run_of(report):
    before, after = report["before"], report["after"]
    return 1 if after["groups"] == before["groups"] else after["experts"] // after["groups"]


class SegmentTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.paths = (self.folder / str(number) for number in itertools.count())
        self.tokens = write_tokens(self.folder / "tokens.safetensors")

    def model(self, *arguments, **keys):
        return write_model(next(self.paths), *arguments, **keys)

    def segment(self, model, factor, *options):
        """The program's report. `self.output` becomes the folder that it wrote."""
        self.output = next(self.paths)
        return self.json("segment", model, "--factor", factor, "--output", self.output, *options)

    def not_segmented(self, words, model, factor, *options, output=None, code=1):
        before = sorted(self.folder.rglob("*"))
        arguments = "--factor", factor, "--output", output or next(self.paths), *options
        self.refused(words, "segment", model, *arguments, code=code)
        self.assertEqual(sorted(self.folder.rglob("*")), before)

    def forward(self, model, layer=0, tokens=None):
        path = next(self.paths)
        arguments = map(str, (model, layer, tokens or self.tokens, path))
        subprocess.run(
            [*EMULATOR, os.environ["VKMOE_REFERENCE"], *arguments], check=True, timeout=60
        )
        return read_rows(path)

    def assert_same(self, got, wanted, factor, tolerance=1e-5, run=1):
        """The outputs agree, and each token has all pieces of the experts that it had. `run` is
        the size of the groups, if they were repeated."""
        self.assertEqual(len(got["output"]), len(wanted["output"]))
        for mine, theirs in zip(got["output"], wanted["output"]):
            self.assertLess(math.dist(mine, theirs), tolerance * math.hypot(*theirs))
        for mine, theirs in zip(got["expert_ids"], wanted["expert_ids"]):
            pieces = [
                (expert // run * factor + part) * run + expert % run
                for expert in theirs
                for part in range(factor)
            ]
            self.assertEqual(sorted(mine), sorted(pieces))

    def assert_kept(self, model, factor, layer=0, tokens=None):
        report = self.segment(model, factor)
        got = self.forward(report["model"], layer, tokens)
        self.assert_same(got, self.forward(model, layer, tokens), factor, run=run_of(report))
        self.assertFalse(report["changes_function"])
        return report
