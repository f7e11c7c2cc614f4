"""Runs the sample under validation, and holds its screenshots to the CPU reference."""

import json
import os
import re
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

SAMPLE, JUDGE = os.environ["VKMOE_SAMPLE"], os.environ["VKMOE_JUDGE"]
TIMEOUT_SECONDS = 120

# In steps of 1/255. An expert's hinges are large and mostly cancel, which magnifies f16 rounding.
WORST_ERROR, MEAN_ERROR = 8, 1
MOST_NEAR_TIES = 0.05


def run(*command):
    return subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
        check=False,
    )


def is_close(pane):
    return pane["worst"] <= WORST_ERROR and pane["mean"] <= MEAN_ERROR


class SampleTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.screenshot = Path(folder.name) / "frame.png"
        self.command = [SAMPLE, "--validate", "--screenshot", str(self.screenshot)]

    def judge(self, seconds):
        done = run(JUDGE, self.screenshot, seconds)
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)

    def assert_clean(self, code, printed):
        self.assertEqual(code, 0, printed)
        self.assertIn("\n0 validation messages\n", printed)
        self.assertRegex(printed, r"host allocator: [1-9]\d* bytes in use")
        if "llvmpipe" in printed:  # other drivers may keep memory of their own
            self.assertIn(" 0 left at exit", printed)

    def assert_shows(self, seconds, width, height):
        verdict = self.judge(seconds)
        self.assertEqual(verdict["size"], [width, height])
        for pane in verdict["output"], verdict["map"]:
            self.assertTrue(is_close(pane), verdict)
            self.assertGreater(pane["pixels"], (1 - MOST_NEAR_TIES) * (width // 2) * height)


class Unattended(SampleTest):
    def test_last_frame_is_the_reference_and_no_other(self):
        # Odd sizes leave part of a workgroup, and a map that is one column short.
        done = run(*self.command, "--size", "301x147", "--frames", 5, "--scratch", 1)
        self.assert_clean(done.returncode, done.stdout + done.stderr)
        self.assertIn("frames: 5,", done.stdout)
        self.assertRegex(done.stdout, r"vkmoe: \d+\.\d\d ms \| 22197 tokens, \d+ chunks")
        self.assert_shows(4 / 60, 301, 147)
        # What a missing semaphore would show: the frame before, or this slot's last one.
        for stale in 3 / 60, 2 / 60:
            verdict = self.judge(stale)
            self.assertFalse(is_close(verdict["output"]), verdict)
            self.assertFalse(is_close(verdict["map"]), verdict)

    def test_mistakes_are_named(self):
        for mistake in (
            ["--size", "640"],
            ["--size", "0x4"],
            ["--size", "4x99999"],
            ["--frames", "-1"],
            ["--screenshot"],
            ["--unknown"],
        ):
            done = run(SAMPLE, *mistake)
            self.assertEqual(done.returncode, 2, mistake)
            self.assertIn(f"cannot use {mistake[0]}", done.stderr)
        done = run(SAMPLE, "--device", "no such card")
        self.assertEqual(done.returncode, 1)
        self.assertIn("no such card", done.stderr)


class Resized(SampleTest):
    def window_with(self, sample, tokens):
        """Waits for a title that shows a finished frame of this many tokens."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while sample.poll() is None and time.monotonic() < deadline:
            found = run("xdotool", "search", "--name", f"ms . {tokens} tokens").stdout.split()
            if found:
                return found[0]
            time.sleep(0.1)
        self.fail(f"no window with {tokens} tokens; the sample's exit code is {sample.poll()}")

    def test_frames_follow_the_window(self):
        with tempfile.TemporaryFile("w+") as log:
            command = [*self.command, "--size", "128x64"]
            with subprocess.Popen(command, stdout=log, stderr=log) as sample:
                try:
                    window = self.window_with(sample, 64 * 64)
                    for width, height in (240, 130), (180, 90):
                        run("xdotool", "windowsize", window, width, height)
                        self.window_with(sample, width // 2 * height)
                    run("xdotool", "windowfocus", "--sync", window, "key", "Escape")
                    sample.wait(TIMEOUT_SECONDS)
                finally:
                    sample.kill()
            log.seek(0)
            printed = log.read()
        self.assert_clean(sample.returncode, printed)
        self.assert_shows(re.search(r"the last at (\S+) s", printed)[1], 180, 90)
