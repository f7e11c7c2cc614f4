"""The HTML report, as headless Chromium renders it from a local file."""

import html
import json
import math
import os
import re
import shutil
import subprocess
import unittest
from pathlib import Path

from documents import CompareTest, cell, document

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--allow-file-access-from-files",
    "--dump-dom",
]
HOSTILE = "=1<script>alert(1)</script>\"'><img src=x onerror=alert(1)>&amp;%s"


def brightness(colour):
    return sum(map(int, re.findall(r"\d+", colour))) / 3


@unittest.skipUnless(CHROMIUM, "chromium is not on the PATH")
class PageTest(CompareTest):
    def render(self, *documents):
        """What a wide, light window shows, once both it and a narrow, dark one are sound."""
        self.vkmoe("compare", *self.save(*documents), "--html", self.folder / "report.html")
        probe = Path(shutil.copy(Path(__file__).with_name("probe.html"), self.folder))
        as_root = hasattr(os, "geteuid") and os.geteuid() == 0
        command = [
            CHROMIUM,
            *FLAGS,
            *["--no-sandbox"] * as_root,
            f"--user-data-dir={self.folder / 'profile'}",
            probe.as_uri(),
        ]
        # The path that finds the Vulkan driver could give the browser the wrong libraries.
        environment = {key: value for key, value in os.environ.items() if key != "LD_LIBRARY_PATH"}
        done = subprocess.run(
            command,
            capture_output=True,
            encoding="utf-8",
            env=environment,
            timeout=120,
            check=False,
        )
        found = re.search(r'<pre id="found">(.+?)</pre>', done.stdout, re.DOTALL)
        self.assertTrue(found, done.stderr)
        light, dark = json.loads(html.unescape(found[1]))
        self.assertGreater(brightness(light["paper"]) - brightness(light["ink"]), 150)
        self.assertGreater(brightness(dark["ink"]) - brightness(dark["paper"]), 150)
        for shown in light, dark:
            self.assertEqual((shown["active"], shown["overflow"]), (0, 0))
            for figure in shown["figures"]:
                self.assertGreater(figure["width"], 250)
                self.assertEqual(figure["outside"], 0, figure["kind"])
        return light

    def assert_markers_show(self, figure, values, warp):
        """Reads each marker off the labelled ticks, as a person would."""
        (low, bottom), *_, (high, top) = sorted(
            (warp(float(label)), y) for label, y in figure["ticks"].items()
        )
        self.assertEqual([len(one["markers"]) for one in figure["series"]], list(map(len, values)))
        for series, expected in zip(figure["series"], values):
            for (_, y), value in zip(series["markers"], expected):
                self.assertAlmostEqual(
                    y, bottom + (top - bottom) * (warp(value) - low) / (high - low), delta=1.5
                )

    def test_three_real_runs(self):
        settings = [], ["--disable", "matrix"], ["--disable", "matrix,float16"]
        runs = [self.bench("1,64", "--passes", *options) for options in settings]
        shown = self.render(*runs)
        self.assertEqual(len(set(shown["labels"])), 3)
        for label, run in zip(shown["labels"], runs):
            self.assertIn(run["device"]["name"], label)
            self.assertEqual("software" in label, run["device"]["kind"] == "software")

        def column(key, scale=1):
            return [[result[key] * scale for result in run["results"]] for run in runs]

        time, floor, passes, *rooflines = shown["figures"]
        self.assert_markers_show(time, column("median_us", 1e-3), math.log)
        self.assert_markers_show(floor, column("floor_percent"), float)
        self.assertEqual(len({series["dashes"] for series in time["series"]}), 3)
        self.assertEqual(len(rooflines), 3)
        for figure, rates, run in zip(rooflines, column("tflop_s", 1e3), runs):
            self.assert_markers_show(figure, [rates], math.log)
            self.assertEqual(figure["roofs"], 2 if run["ceilings"]["matrix_tflop_s"] else 1)
        self.assertEqual(len(passes["bars"]), 6)
        times = [time for time in runs[0]["results"][0]["passes_us"].values() if time]
        widths = passes["bars"][0]
        self.assertAlmostEqual(max(widths) / sum(widths), max(times) / sum(times), places=2)
        self.assertEqual(
            [row[:3] for row in shown["rows"]], [["tiny", "q4_0", n] for n in ("1", "64")]
        )

    def test_text_stays_text_and_a_peer_needs_no_ceilings(self):
        text = HOSTILE + "\x1b[2J\n"
        named = {"shape": text, "type": text, "path": text, "passes_us": {text: 5}}
        hostile = document(
            cell(**named),
            cell(2, status="failed", note=text),
            cell(4),
            device={"name": text, "driver": text},
            disabled=[text],
            **dict.fromkeys(["program", "version", "precision", "tuning", "seed"], text),
        )
        peer = document(
            cell(4, path=None, passes_us=None, floor_us=None), program="peer", ceilings=None
        )
        shown = self.render(hostile, peer)
        self.assertTrue(shown["labels"][0].startswith(HOSTILE + "?[2J?"))
        self.assertEqual(shown["rows"][0][0], HOSTILE + "?[2J?")
        self.assertIn(f"failed in A ({HOSTILE}", shown["text"])
        self.assertEqual([figure["roofs"] for figure in shown["figures"][-2:]], [2, 0])
