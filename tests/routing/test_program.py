"""vkmoe balance and vkmoe ablate."""

import array
import json
import math
import shutil
import struct
from collections import Counter

from files import read_rows, write_safetensors
from program import CASES, ProgramTest, case_arguments

PLAIN = ["--disable", "matrix"]  # the matrix kernels take lavapipe long to compile
V3 = [*case_arguments("deepseek-v3-negative-bias"), *PLAIN]
QWEN = [*case_arguments("qwen2-moe"), *PLAIN]
HASH = [*case_arguments("deepseek-v4-fp4-hash"), *PLAIN]
V3_FILE = CASES / "deepseek-v3-negative-bias/case.safetensors"
V3_TOKENS = ["--input", V3_FILE]
ONCE = ["--steps", 0]


def packed(dtype, shape, values):
    return dtype, shape, array.array({"F32": "f", "F64": "d", "I64": "q"}[dtype], values).tobytes()


class BalanceTest(ProgramTest):
    def write(self, name, **tensors):
        write_safetensors(self.folder / name, tensors)
        return self.folder / name

    def test_loads_are_those_of_the_golden_routing(self):
        found = self.json("balance", *V3, *V3_TOKENS, *ONCE, "--capacity", 1)
        chosen = Counter(expert for row in read_rows(V3_FILE)["expert_ids"] for expert in row)
        loads = [chosen[expert] for expert in range(found["experts"])]
        before, mean = found["before"], sum(loads) / len(loads)
        self.assertEqual(before["expert_loads"], loads)
        self.assertAlmostEqual(before["max_violation"], max(loads) / mean - 1, 5)
        excess = [max(load - math.ceil(mean), 0) for load in loads]
        self.assertEqual(before["drops"]["dropped_by_holder"], excess)
        self.assertIsNone(found["after"])

    def test_a_layer_without_a_bias_is_controlled_and_its_bias_comes_back(self):
        saved, again, page = (self.folder / name for name in ("a", "b", "page.html"))
        tokens = ["balance", *QWEN, "--tokens", 500]
        first = self.json(*tokens, "--steps", 9, "--save-bias", saved, "--html", page)
        self.assertEqual(len(first["max_violations"]), 9)
        self.assertFalse(any(first["before"]["bias"]))
        self.assertNotEqual(first["before"]["expert_loads"], first["after"]["expert_loads"])
        second = self.json(*tokens, *ONCE, "--bias", saved, "--save-bias", again)
        self.assertEqual(second["before"], first["after"])
        self.assertEqual(saved.read_bytes(), again.read_bytes())
        self.assertEqual(page.read_text().count("<rect "), 2 * first["experts"])
        text = self.vkmoe(*tokens, "--steps", 9, "--save-bias", again).stdout
        for words in "Load, before", "Load, after", "MaxVio by step", "sequence loss (V3)":
            self.assertIn(words, text)
        self.refused("which is the input", *tokens, "--bias", saved, "--save-bias", saved)

    def test_sequences_come_from_the_option_a_tensor_or_the_shape(self):
        rows = read_rows(V3_FILE)["input"][:6]
        rows[1][0] = math.nan
        values, hidden = [value for row in rows for value in row], len(rows[0])
        flat = packed("F32", [6, hidden], values)

        def measure(path, *more):
            found = self.json("balance", *V3, "--input", path, *ONCE, *more)
            return found["sequences"], found["skipped_tokens"], found["before"]

        plain = self.write("plain", input=flat)
        shaped = measure(self.write("shaped", input=packed("F32", [2, 3, hidden], values)))
        self.assertEqual(shaped[:2], (2, 1))
        self.assertEqual(shaped, measure(plain, "--sequences", 3))
        listed = self.write("listed", input=flat, sequence_lengths=packed("I64", [3], [4, 0, 2]))
        self.assertEqual(measure(listed), measure(plain, "--sequences", "4,2"))
        self.assertNotEqual(measure(listed), shaped)
        wrong = self.write("wrong", input=flat, sequence_lengths=packed("I64", [2], [4, 3]))
        self.refused("wrong: the sequence lengths add up to 7", "balance", *V3, "--input", wrong)

    def test_no_input_is_written_over(self):
        tokens = shutil.copy(V3_FILE, self.folder)
        for option in "--save-bias", "--html":
            self.refused("will not replace", "balance", *V3, "--input", tokens, option, tokens)
        self.assertEqual((self.folder / V3_FILE.name).read_bytes(), V3_FILE.read_bytes())

    def test_faults_are_named(self):
        few = ["balance", *V3, "--tokens", 4]
        experts = self.json(*few, *ONCE)["experts"]
        short = self.write("short", selection_bias=packed("F32", [3], [0] * 3))
        self.refused(f"[{experts}], the layer's experts", *few, "--bias", short)
        wild = self.write("wild", selection_bias=packed("F64", [experts], [1e300] * experts))
        self.refused("wild: the bias of expert 0", *few, "--bias", wild)
        (self.folder / "cut").write_bytes(struct.pack("<Q", 99) + json.dumps({}).encode())
        self.refused("cut: ", *few, "--bias", self.folder / "cut")
        self.refused("must divide", *few, "--devices", 7)
        self.refused("only 4 tokens", *few, "--step-tokens", 5)
        self.refused("hash layer", "balance", *HASH, "--tokens", 4, "--steps", 1)
        self.refused("takes four", *few, "--coefficients", "1,2,3", code=2)
        self.refused("M at most D", *few, "--device-limit", "2,3", code=2)
        self.refused("goes with --capacity", *few, "--capacity-per", "device", code=2)


class AblateTest(ProgramTest):
    def test_each_sweep_changes_the_output(self):
        sweeps = ["--sweep", "no-shared", "--mask", 1, "--top-k", 1, "--devices-kept", 1]
        found = self.json("ablate", *QWEN, "--tokens", 2, *sweeps, "--devices", 2, "--samples", 1)
        own, *rows = found["results"]
        self.assertEqual((own["change"], own["experts_kept"]), (0, 1))
        self.assertEqual(
            [(row["sweep"], row["value"]) for row in rows],
            [("mask", 1), ("no-shared", 0), ("no-shared", 1), ("top-k", 1), ("devices", 1)],
        )
        for row in rows:
            self.assertTrue(0.01 < row["change"] <= row["worst_change"] and row["median_us"] > 0)

    def test_sweeps_that_do_not_apply_are_skipped(self):
        text = self.vkmoe("ablate", *HASH, "--tokens", 2, "--samples", 0).stdout
        self.assertEqual(text.count("skipped: a hash layer"), 3)
        self.assertEqual(text.count(", no shared"), 1)
        self.refused("can reach only", "ablate", *QWEN, "--tokens", 2, "--mask", 4000)
