"""vkmoe tune, what later runs make of its file, and the fast precision."""

import re

from program import ProgramTest, case_arguments

LAYER = ["--custom", "160,32,4,2", "--disable", "matrix"]


class TuneTest(ProgramTest):
    def bench(self, *options):
        done = self.vkmoe("bench", *LAYER, "--tokens", 40, "--format", "csv", *options)
        return re.search(r"(matvec|tiles)-\w+", done.stdout)[0], done.stderr

    def test_the_life_of_a_file(self):
        report = self.json("tune", *LAYER)
        [layer] = report["layers"]
        self.assertGreater(layer["candidates"], 8)
        self.assertEqual(layer["left_out"], 0)
        [path] = self.cache.glob("*.tuning")
        self.assertTrue(path.samefile(report["file"]))
        text = path.read_text()
        for name, knob in layer["knobs"].items():
            changed = knob["best"] != knob["default"]
            self.assertEqual(f"{name} {knob['best']}" in text, changed, name)
            self.assertEqual(knob["speedup"] > 1, changed, name)

        text = re.sub(r"(features \d+).*", r"\1 few_tokens 48", text)
        path.write_text(text)
        self.assertEqual(self.bench()[0], "matvec-f16")
        self.assertEqual(self.bench("--tuning", "none")[0], "tiles-f16")
        self.assertEqual(self.json("bench", *LAYER, "--tokens", 1)["tuning"], "tuned")

        path.write_text(re.sub(r"(driver \d+) \d+", r"\1 1", text))
        taken, said = self.bench()
        self.assertEqual(taken, "tiles-f16")
        self.assertRegex(said, r"ignoring .*\.tuning: it is stale")

        other = self.folder / "other"
        other.write_text(text)
        self.assertEqual(self.bench("--tuning", other)[0], "matvec-f16")

    def test_other_files_are_not_written_over(self):
        path = self.folder / "kept"
        for text in "my notes", "vkmoe-tuning 2\n", "vkmoe-tuning 1 device 1 2 driver 3 4 layer":
            path.write_text(text)
            self.refused("so it is not written over", "tune", *LAYER, "--output", path)
            self.assertEqual(path.read_text(), text)

    def test_the_fast_precision(self):
        for options, paths, least, most in (
            ([], ["matvec-f16", "tiles-f16"], 0, 5e-3),
            (["--precision", "fast"], ["matvec-int8", "tiles-int8"], 2e-3, 5e-2),
            (
                ["--precision", "fast", "--disable", "int8-dot"],
                ["matvec-f16", "tiles-f16"],
                0,
                5e-3,
            ),
        ):
            report = self.json("bench", *LAYER, "--tokens", "1,40", *options)
            self.assertEqual(report["precision"], "fast" if options else "default")
            self.assertEqual([cell["path"] for cell in report["results"]], paths)
            for cell in report["results"]:
                self.assertTrue(least < cell["error"] < most, cell)
                disabled = "no effect: int8-dot was disabled" in (cell["note"] or "")
                self.assertEqual((disabled, bool(cell["note"])), 2 * ("int8-dot" in options,))

    def test_the_fast_precision_says_why_it_has_no_effect(self):
        fast = ["--precision", "fast"]
        [cell] = self.json("bench", *LAYER, *fast, "--type", "mxfp4", "--tokens", 1)["results"]
        self.assertRegex(cell["note"], "no effect: .*faster in f16")
        layer = [*case_arguments("qwen2-moe"), "--tokens", 1, *fast]
        self.assertIn("no effect: the layer has experts in f32", self.vkmoe("run", *layer).stderr)
        self.assertIn("no effect: balance", self.vkmoe("balance", *layer, "--steps", 0).stderr)
        self.assertIn("no effect", self.vkmoe("devices", *fast, "--disable", "int8-dot").stdout)
