"""vkmoe run"""

import array
import json

from files import read_rows, write_npy, write_safetensors
from models import SMALL, write_folder
from program import ProgramTest, case_arguments

ROWS = [[(token * 7 + i * 3) % 11 / 4 - 1 for i in range(SMALL.hidden)] for token in range(3)]


class RunTest(ProgramTest):
    def setUp(self):
        super().setUp()
        write_folder(self.folder, SMALL)
        self.command = ["run", self.folder, "--layer", 1]
        self.input, self.output = self.folder / "x.npy", self.folder / "y.safetensors"
        write_npy(self.input, ROWS)

    def result(self, *options):
        self.vkmoe(*self.command, "--output", self.output, *options)
        return read_rows(self.output)

    def test_summary(self):
        summary = self.json(*self.command, "--tokens", 5, "--verify")
        self.assertEqual((summary["layer"], summary["tokens"]), (1, 5))
        self.assertTrue(summary["verify"]["passed"])
        self.assertLess(summary["verify"]["error"], 5e-3)
        text = self.vkmoe(*self.command, "--tokens", 5, "--verify").stdout
        for words in summary["device"]["name"], summary["path"], "passed":
            self.assertIn(words, text)

    def test_the_path_is_that_of_the_switched_layer(self):
        write_folder(self.folder, SMALL._replace(experts=8, top_k=1))
        command = [*self.command, "--tokens", 12, "--disable", "matrix,float16"]
        self.assertEqual(self.json(*command)["path"], "matvec-f32")
        self.assertEqual(self.json(*command, "--top-k", 4)["path"], "tiles-f32")

    def test_a_fallback_to_the_cpu_is_said_once(self):
        layer = [self.folder, "--layer", 1, "--tokens", 1]
        done = self.vkmoe("run", *layer, "--json")
        device = json.loads(done.stdout)["device"]
        bench = self.vkmoe("bench", self.folder, "--tokens", 1, "--type", "q4_k", "--json", code=1)
        for said in done.stderr, bench.stderr:
            self.assertEqual(said.count("the CPU"), device["kind"] == "software", said)
        self.assertNotIn("CPU", self.vkmoe("run", *layer, "--device", device["index"]).stderr)

    def test_the_seed_decides_random_input(self):
        first = self.result("--tokens", 4, "--seed", 1)
        self.assertEqual(self.result("--tokens", 4, "--seed", 1), first)
        self.assertNotEqual(self.result("--tokens", 4, "--seed", 2), first)

    def test_zero_tokens(self):
        empty = {"output": [], "expert_ids": [], "expert_weights": []}
        self.assertEqual(self.result("--tokens", 0, "--verify"), empty)

    def test_residual_adds_the_input(self):
        plain = self.result("--input", self.input)["output"]
        added = self.result("--input", self.input, "--residual", "--verify")["output"]
        for token, row in enumerate(ROWS):
            for i, value in enumerate(row):
                self.assertAlmostEqual(added[token][i], plain[token][i] + value, delta=1e-6)

    def test_npy_output(self):
        expected = self.result("--input", self.input)["output"]
        path = self.folder / "y.npy"
        self.vkmoe(*self.command, "--input", self.input, "--output", path)
        self.assertTrue(path.read_bytes().endswith(array.array("f", expected[-1]).tobytes()))

    def test_hash_layers_get_random_token_ids(self):
        self.command = ["run", *case_arguments("deepseek-v4-fp4-hash")]
        chosen = self.result("--tokens", 20, "--verify")["expert_ids"]
        self.assertGreater(len(set(map(tuple, chosen))), 5)

    def test_a_failed_verdict_writes_nothing(self):
        model = self.folder / "model.safetensors"
        model.write_bytes(model.read_bytes()[:-2] + b"\xc0\x7f")  # a NaN weight
        options = ["--tokens", 2, "--verify", "--output", self.output]
        self.assertFalse(self.json(*self.command, *options, code=1)["verify"]["passed"])
        self.assertFalse(self.output.exists())

    def test_inputs_and_models_are_not_overwritten(self):
        link, gguf = self.folder / "link.npy", self.folder / "other.gguf"
        link.symlink_to(self.input)
        gguf.write_bytes(b"GGUF\3\0\0\0")
        model_files = self.folder / "model.safetensors", self.folder / "config.json"
        for path in self.input, link, gguf, *model_files:
            before = path.read_bytes()
            self.refused("will not replace", *self.command, "--input", self.input, "--output", path)
            self.assertEqual(path.read_bytes(), before)
        self.refused("not a regular file", *self.command, "--tokens", 1, "--output", self.folder)

    def test_a_result_is_replaced_whatever_its_first_value(self):
        write_safetensors(self.output, {"output": ("F32", [1, 1], b'/K"?')})
        self.vkmoe(*self.command, "--input", self.input, "--output", self.output)
        self.assertEqual(len(read_rows(self.output)["output"]), len(ROWS))

    def test_failures(self):
        self.refused("dense", "run", self.folder, "--layer", 0, "--tokens", 1)
        self.refused("99", "run", self.folder, "--layer", 99, "--tokens", 1)
        self.refused("absent", *self.command, "--input", self.folder / "absent")
        self.refused("absent", *self.command, "--tokens", 1, "--output", self.folder / "absent/y")
        self.refused("no-such-card", *self.command, "--tokens", 1, "--device", "no-such-card")
        narrow = self.folder / "narrow.safetensors"
        write_safetensors(narrow, {"input": ("F32", [2, 5], bytes(40))})
        self.refused(str(SMALL.hidden), *self.command, "--input", narrow)
