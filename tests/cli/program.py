"""Runs the program that VKMOE_PROGRAM names, through VKMOE_EMULATOR if that is set."""

import json
import os
import subprocess
import tempfile
import unittest
from contextlib import contextmanager
from pathlib import Path

CASES = Path(__file__).resolve().parents[1] / "cases"
EMULATOR = os.environ.get("VKMOE_EMULATOR", "").split()


class ProgramTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.cache = self.folder / "cache"

    def _launch(self, launcher, arguments, **options):
        command = [*EMULATOR, os.environ["VKMOE_PROGRAM"], *map(str, arguments)]
        environment = {**os.environ, "VKMOE_CACHE": str(self.cache)}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return launcher(command, env=environment, encoding="utf-8", **pipes, **options)

    @contextmanager
    def started(self, *arguments):
        """A running program, which must end in the block."""
        with self._launch(subprocess.Popen, arguments) as process:
            try:
                yield process
                process.wait(60)
            finally:
                process.kill()

    def vkmoe(self, *arguments, code=0):
        done = self._launch(subprocess.run, arguments, timeout=600)
        self.assertEqual(done.returncode, code, f"{done.args}\n{done.stdout}{done.stderr}")
        self.assertNotRegex(done.stdout + done.stderr, r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
        return done

    def json(self, *arguments, code=0):
        return json.loads(self.vkmoe(*arguments, "--json", code=code).stdout)

    def refused(self, words, *arguments, code=1):
        done = self.vkmoe(*arguments, code=code)
        self.assertIn(words, done.stderr)
        self.assertEqual(done.stdout, "")


def case_arguments(name):
    """A golden case's model and layer, as the program takes them."""
    about = json.loads((CASES / name / "case.json").read_text())
    return [CASES / name / about["model"], "--layer", about["layer"]]
