"""bench and selftest on a real device whose answers planted_fault.c spoils."""

import csv
import io
import json
import os
import re
import signal
from unittest import mock

from program import ProgramTest

PLAIN = ["--disable", "float16,subgroups"]
BENCH = ["bench", "--shape", "pixel-32", *PLAIN]
HOSTILE = '=1+1,"x" | <script>'
PLAIN = {"f32", "f16", "bf16"}


class PlantedTest(ProgramTest):
    @mock.patch.dict(os.environ, PLANTED_PATH="tiles-f32")
    def test_a_wrong_kernel_gets_no_time(self):
        wrong, right = self.json(*BENCH, "--tokens", "100,1", code=1)["results"]
        self.assertEqual((wrong["status"], right["status"]), ("failed", "ok"))
        self.assertAlmostEqual(wrong["error"], 0.02, delta=1e-3)
        for key in "median_us", "p95_us", "samples_us", "tokens_s", "gb_s", "floor_percent":
            self.assertIsNone(wrong[key])
        self.assertIsNone(right["floor_percent"], "there are no ceilings")

    def test_selftest_fails_on_the_wrong_kernel_alone(self):
        with mock.patch.dict(os.environ, PLANTED_PATH="matvec-f32", PLANTED_MODEL="1"):
            report = self.json("selftest", code=1)
            text = self.vkmoe("selftest", "--disable", "float16", code=1).stdout
        checks = [check for variant in report["variants"] for check in variant["checks"]]
        for check in checks:
            fed = check["path"] == "model" and check["batch"]
            spoiled = check["path"] == "matvec-f32" or fed in ("few tokens", "sampling")
            self.assertEqual(check["passed"], not spoiled, check)
        self.assertEqual(len({check["layer"] for check in checks if check["path"] == "model"}), 4)
        self.assertEqual(report["failed"], sum(not check["passed"] for check in checks))

        listed = re.search(r"model's\):\n(.*?)\n  --", self.vkmoe("bench", "-h").stdout, re.DOTALL)
        kernels = [variant["kernels"] for variant in report["variants"]]
        for path in {each[key] for each in kernels for key in ("few_tokens", "many_tokens")}:
            types = "+".join(check["types"] for check in checks if check["path"] == path)
            left_out = (
                PLAIN | {"fp8"} if "int8" in path else PLAIN if path == "tiles-f16" else set()
            )
            self.assertEqual(set(types.split("+")), set(listed[1].split()) - left_out, path)

        for fact in report["version"], report["system"], report["device"]["driver"]:
            self.assertIn(fact, text)
        self.assertRegex(text, r"one token +matvec-f32 +FAILED: worst error 2\.0e-02")
        self.assertIn(f"{text.count('ok: ')} checks passed and {text.count('FAILED')} failed", text)
        self.assertEqual(self.json("selftest", "--disable", "float16")["failed"], 0)

    @mock.patch.dict(os.environ, PLANTED_NAME="small")
    def test_a_gpu_gets_the_suite_by_default(self):
        done = self.vkmoe("bench", "--json", code=1)
        self.assertIn("every cell was skipped", done.stderr)
        cells = json.loads(done.stdout)["results"]
        self.assertEqual([cell["tokens"] for cell in cells], 6 * [1, 4, 32, 128, 512, 4096])
        self.assertTrue(all("does not fit" in cell["note"] for cell in cells))

    def named(self, name, *arguments):
        with mock.patch.dict(os.environ, PLANTED_NAME=name):
            return self.vkmoe(*BENCH, "--tokens", 1, *arguments, code=1)

    def test_a_signal_loses_no_finished_cell(self):
        page = self.folder / "page.html"
        command = [*BENCH, "--tokens", "1,7,2", "--json", "--html", page]
        with mock.patch.dict(os.environ, PLANTED_SIGNAL=f"{signal.SIGINT:d}"):
            report = json.loads(self.vkmoe(*command, code=-signal.SIGINT).stdout)
        self.assertEqual([cell["tokens"] for cell in report["results"]], [1])
        self.assertTrue(report["interrupted"] and report["results"][0]["median_us"])
        self.assertIn("pixel-32", page.read_text(encoding="utf-8"))

    def test_every_format_has_the_passes_and_the_settings(self):
        command = ["bench", "--custom", "16,32,8,2", "--tokens", 1, "--passes", "--format"]
        [row] = csv.DictReader(self.vkmoe(*command, "csv").stdout.splitlines())
        self.assertEqual((row["precision"], row["tuning"]), ("default", "default"))
        self.assertEqual((row["type"], row["status"]), ("f16", "ok"), "16 is no block of q4_0")
        self.assertGreater(float(row["passes_us.up"]), 0)
        for form in "table", "markdown":
            text = self.named(
                "too small", "--passes", "--precision", "fast", "--format", form
            ).stdout
            self.assertRegex(text, r"precision:? fast\n.*tuning:? +default\n")
            self.assertRegex(text, r"down[ |]+combine")

    def test_a_name_stays_text_in_csv(self):
        for name in HOSTILE, "+1", "-1", "@x", " =1", 'a,"b"':
            text = self.named(name, "--format", "csv").stdout
            [row] = csv.DictReader(io.StringIO(text), strict=True)
            self.assertEqual(row["device.name"], name if name[0] == "a" else "'" + name)
            self.assertEqual((row["shape"], row["disabled"]), ("pixel-32", "float16,subgroups"))

    def test_a_name_stays_text_in_markdown(self):
        text = self.named(HOSTILE, "--format", "markdown").stdout
        self.assertIn('=1+1,"x" \\| \\<script\\>', text)
        heading, rule, row = (line.count("|") for line in text.splitlines()[-3:])
        self.assertEqual((rule, row), (heading, heading))

    def test_all_devices(self):
        done = self.named("twin", "--device", "all", "--json")
        self.assertIn("skipped device 63", done.stderr)
        first, end = json.JSONDecoder().raw_decode(done.stdout)
        self.assertEqual(first, json.loads(done.stdout[end:]))
        rows = self.named("twin", "--device", "all", "--format", "csv").stdout.splitlines()
        self.assertEqual([row.split(",")[0] for row in rows], ["device.name", '"twin"', '"twin"'])
