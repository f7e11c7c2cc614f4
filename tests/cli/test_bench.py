"""vkmoe bench on a real device. bench_rules.c covers its timing rules and its failures."""

from itertools import product
from statistics import median

from models import SMALL, Shape, write_config, write_q4_k_m
from program import ProgramTest, case_arguments


class BenchTest(ProgramTest):
    def test_lists_multiply(self):
        report = self.json("bench", "--shape", "tiny", "--type", "q4_k,F16", "--tokens", "1,40")
        self.assertEqual(report["format_version"], 1)
        self.assertIn(report["version"], self.vkmoe("--version").stdout)
        cells = [(cell["shape"], cell["type"], cell["tokens"]) for cell in report["results"]]
        self.assertEqual(cells, list(product(["tiny"], ["q4_k", "f16"], [1, 40])))
        for cell in report["results"]:
            self.assertEqual(cell["status"], "ok")
            self.assertGreater(cell["median_us"], 0)
            self.assertTrue(0 < cell["error"] <= 5e-3)
            self.assertRegex(cell["path"], "^(matvec|matrix|tiles)-")
            self.check_figures(cell, report["ceilings"])

    def check_figures(self, cell, ceilings):
        arithmetic = max(ceilings["plain_tflop_s"], ceilings["matrix_tflop_s"] or 0)
        floor = max(cell["bytes"] / ceilings["read_gb_s"] / 1e3, cell["flops"] / arithmetic / 1e6)
        time = median(cell["samples_us"])
        expected = {
            "median_us": time,
            "floor_us": floor,
            "floor_percent": 100 * floor / time,
            "tokens_s": 1e6 * cell["tokens"] / time,
            "gb_s": cell["bytes"] / time / 1e3,
            "tflop_s": cell["flops"] / time / 1e6,
        }
        for key, value in expected.items():
            self.assertAlmostEqual(cell[key] / value, 1, delta=1e-4, msg=key)

    def test_a_custom_shape_with_skew_passes_and_a_page(self):
        page = self.folder / "page.html"
        options = ["--tokens", 1000, "--skew", 5, "--passes", "--html", page]
        report = self.json("bench", "--custom", "32,32,16,2", *options)
        [cell] = report["results"]
        self.assertEqual((report["skew"], cell["shape"]), (5, "h32-w32-e16-k2-s0"))
        self.assertAlmostEqual(cell["measured_skew"], 5, delta=0.5)
        self.assertGreater(cell["passes_us"]["up"], 0)
        self.assertIn(cell["shape"], page.read_text(encoding="utf-8"))

    def test_the_table_says_when_it_is_no_gpu(self):
        device = self.json("run", *case_arguments("qwen2-moe"), "--tokens", 0)["device"]
        software = device["kind"] == "software"
        done = self.vkmoe("bench", "--tokens", 2, *([] if software else ["--shape", "tiny"]))
        text = done.stdout
        self.assertEqual("so 'tiny' runs" in done.stderr, software)
        self.assertRegex(text, r"\ntiny +q4_0 +2 +[\d.]+ ")
        self.assertEqual("not a GPU's" in text, software)

    def test_a_page_replaces_no_other_file(self):
        write_config(self.folder, SMALL)
        self.refused("will not replace", "bench", "--html", self.folder / "config.json")

    def test_a_model_gives_its_shape_and_types(self):
        path = self.folder / "mixed.gguf"
        write_q4_k_m(path, Shape(256, 128, 4, 2, 2), "q5_0", "q6_k")
        [cell] = self.json("bench", path, "--tokens", 1)["results"]
        self.assertEqual((cell["shape"], cell["type"]), ("deepseek2:1", "q4_k+q5_0+q6_k"))
        self.refused("dense", "bench", path, "--layer", 0)

    def test_a_hash_layer(self):
        [cell] = self.json("bench", *case_arguments("deepseek-v4-fp4-hash"), "--tokens", 20)[
            "results"
        ]
        self.assertEqual(cell["status"], "ok")

    def test_a_type_that_does_not_divide_the_rows_is_skipped(self):
        write_config(self.folder, SMALL)
        command = ["bench", self.folder, "--tokens", 1, "--type", "q4_k,q8_0"]
        skipped, timed = self.json(*command)["results"]
        self.assertEqual((skipped["status"], timed["status"]), ("skipped", "ok"))
        self.assertIsNone(skipped["median_us"])
        self.assertIn("multiple of 256", skipped["note"])

    def test_a_layer_too_large_for_the_device_is_skipped(self):
        write_config(self.folder, Shape(16384, 16384, 4096, 8, 1))
        cells = self.json("bench", self.folder, "--tokens", "1-3,1-99*4", code=1)["results"]
        self.assertEqual([cell["tokens"] for cell in cells], [1, 2, 3, 4, 16, 64])
        for cell in cells:
            self.assertEqual(cell["status"], "skipped")
            self.assertIn("does not fit", cell["note"])
