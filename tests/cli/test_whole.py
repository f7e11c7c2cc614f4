"""vkmoe generate, perplexity, bench --whole and inspect, on a whole model.

Other tests hold the logits to references. These hold each command to the logits. Every run on
lavapipe takes over a second, so one run tests several options where it can.
"""

import csv
import json
import math
import os
import signal
import statistics
import subprocess
import unittest

from files import read_tensors, write_safetensors
from models import (
    SMALL,
    TRAINED_CONTEXT,
    VOCABULARY,
    WHOLE,
    write_config,
    write_folder,
    write_whole,
)
from program import ProgramTest, case_arguments

PROMPT = [5, 17, 95, 0, 42]
NEW = len(PROMPT)  # where the new ids start
QUICK = ["--disable", "matrix"]  # those kernels take lavapipe the longest to compile


def joined(ids):
    return ",".join(map(str, ids))


def places(ids, rows):
    """For the new ids, how many others had a larger logit."""
    return {sum(logit > row[id] for logit in row) for id, row in zip(ids[NEW:], rows[NEW - 1 :])}


def unused(ids):
    return min(set(range(VOCABULARY)) - set(ids))


class WholeTest(ProgramTest):
    _greedy = None

    def setUp(self):
        super().setUp()
        self.model, self.output = self.folder / "model", self.folder / "logits.safetensors"
        self.model.mkdir()
        self.weight_count = write_whole(self.model)
        self.prompted = ["generate", self.model, "--ids", joined(PROMPT), *QUICK]

    def written(self):
        tensors = read_tensors(self.output)
        self.assertEqual(set(tensors), {"token_ids", "logits"})
        ids, logits = tensors["token_ids"], tensors["logits"]
        self.assertEqual((ids.dtype, ids.shape), ("I32", [len(ids.values)]))
        self.assertEqual((logits.dtype, logits.shape), ("F32", [len(ids.values) - 1, VOCABULARY]))
        return ids.values, logits.rows()

    def sample(self, *options):
        """The prompt with 24 new ids, and a row of logits after each id but the last."""
        done = self.vkmoe(*self.prompted, "--max-tokens", 24, "--logits", self.output, *options)
        ids, rows = self.written()
        self.assertEqual((ids[:NEW], len(ids)), (PROMPT, NEW + 24))
        self.assertEqual(done.stdout, joined(ids[NEW:]) + "\n")
        return ids, rows

    def greedy(self):
        WholeTest._greedy = WholeTest._greedy or self.sample()
        return WholeTest._greedy


class GenerateTest(WholeTest):
    def test_greedy_ids_follow_their_logits(self):
        ids, rows = self.greedy()
        self.assertEqual(places(ids, rows), {0})
        self.assertGreater(len(set(ids)), 12)

    def test_the_logits_of_a_prompt_alone_on_spread_weights(self):
        ids, rows = self.greedy()
        options = ["--max-tokens", 0, "--step-tokens", 3, "--memory", "25%", "--device", "0,0"]
        command = ["generate", self.model, "--ids", joined(ids), "--logits", self.output, *QUICK]
        done = self.vkmoe(*command, *options)
        self.assertEqual((done.stdout, self.written()[0]), ("", ids))
        self.assertIn("% hits", done.stderr)
        for row, expected in zip(self.written()[1], rows):
            self.assertLess(math.dist(row, expected), 1e-2 * math.hypot(*expected))

    def test_ids_from_a_file_and_stop_ids(self):
        ids, text = self.greedy()[0][NEW:], self.folder / "ids.txt"
        text.write_bytes(f"\ufeff{PROMPT} ".replace(" ", "\r\n").encode())
        options = ["--stop", f"{unused(ids)},{ids[4]}", "--max-tokens", 10**9, *QUICK]
        found = self.json("generate", self.model, "--input", text, *options)
        self.assertEqual(found["ids"], ids[: ids.index(ids[4]) + 1])
        facts = [found[key] for key in ("prompt_tokens", "ended_by", "context")]
        self.assertEqual(facts, [len(PROMPT), "stop", TRAINED_CONTEXT])

    def test_seeds_draw_among_the_likeliest(self):
        first, other = (self.sample("--top-k", 2, "--seed", seed) for seed in (1, 2))
        self.assertEqual((places(*first), places(*other)), ({0, 1}, {0, 1}))
        self.assertNotEqual(first[0], other[0])

    def test_filters_that_leave_the_best_id_after_a_penalty(self):
        for window, options in (
            (TRAINED_CONTEXT, ["--top-p", 0.001]),
            (2, ["--min-p", 1, "--repeat-window", 2]),
        ):
            ids, rows = self.sample("--repeat-penalty", 0.125, "--temperature", 5, *options)
            self.assertNotEqual(places(ids, rows), {0})
            for at, row in enumerate(rows):
                for id in set(ids[: at + 1][-window:]):
                    row[id] *= 8 if row[id] > 0 else 0.125
            self.assertEqual(places(ids, rows), {0})

    def test_a_full_context(self):
        self.refused(f"full at {TRAINED_CONTEXT} ids", *self.prompted, "--max-tokens", 44)
        self.refused("5 with 4 new ids needs 9", *self.prompted, "--max-tokens", 4, "--context", 8)
        self.refused("full at 5 ids", *self.prompted, "--stop", 1, "--context", 5)
        ids = self.greedy()[0][:8]
        options = ["--stop", unused(ids), "--context", 8, "--logits", self.output]
        done = self.vkmoe(*self.prompted, *options, code=1)
        self.assertIn("full at 8 ids", done.stderr)
        self.assertEqual((done.stdout, self.written()[0]), (joined(ids[NEW:]) + "\n", ids))

    @unittest.skipIf(os.name == "nt", "needs POSIX signals")
    def test_an_interrupted_run_keeps_its_ids_and_writes_no_file(self):
        endless = [*self.prompted, "--max-tokens", 99000, "--context", 100000]
        with self.started(*endless, "--logits", self.folder / "interrupted", "--json") as process:
            for words in f"trained on up to {TRAINED_CONTEXT} ids", "of 99000 new ids":
                self.assertTrue(any(words in line for line in process.stderr))
            process.send_signal(signal.SIGINT)
            found = json.loads(process.stdout.read())
        self.assertEqual((process.returncode, found["ended_by"]), (-signal.SIGINT, "signal"))
        self.assertEqual(found["ids"][0], self.greedy()[0][NEW])
        self.assertEqual(list(self.folder.glob("interrupted*")), [])

    def test_the_example_prints_the_same_ids(self):
        example = os.environ.get("VKMOE_EXAMPLE") or self.skipTest("needs VKMOE_EXAMPLES")
        printed = subprocess.check_output([example, self.model, joined(PROMPT)], text=True)
        self.assertEqual(list(map(int, printed.split())), self.greedy()[0][NEW : NEW + 16])


class RefusalTest(WholeTest):
    """Each of these comes before a device is opened, or it would be about the device."""

    def refused(self, words, *arguments, code=1):
        super().refused(words, *arguments, "--device", "no such device", code=code)

    def test_ids(self):
        outside = f"'{VOCABULARY}' is outside the vocabulary, whose ids are 0 to {VOCABULARY - 1}"
        path = self.folder / "ids.txt"
        path.write_text("1, 2\n3, 4x\n")
        for command in "generate", "perplexity":
            self.refused(outside, command, self.model, "--ids", f"1,{VOCABULARY}")
            self.refused(f"{path}: line 2, column 4: '4x'", command, self.model, "--input", path)
        self.refused(f"--stop: line 1, column 1: {outside}", *self.prompted, "--stop", VOCABULARY)
        self.refused("at least 2 ids", "perplexity", self.model, "--ids", 1)

    def test_models(self):
        commands = (
            ["generate", "--ids", "1,2"],
            ["perplexity", "--ids", "1,2"],
            ["bench", "--whole"],
        )
        write_whole(self.model, without="1.self_attn.k_proj")
        for command in commands:
            self.refused("layers.1.self_attn.k_proj.weight is missing", *command, self.model)
            self.refused("attention", *command, case_arguments("deepseek-v4-fp4-hash")[0])

    def test_paths_for_the_logits(self):
        ids, text = self.folder / "ids.safetensors", self.folder / "ids.txt"
        write_safetensors(ids, {"token_ids": ("I32", [1], bytes(4))})
        text.write_text("1")
        for words, path in (
            ("the input", text),
            ("not a result", ids),
            ("not a result", self.model / "model.safetensors"),
            ("a JSON file", self.model / "config.json"),
            ("not a regular file", self.model),
            ("cannot create", self.folder / "nowhere" / "logits"),
        ):
            self.refused(words, "generate", self.model, "--input", text, "--logits", path)

    def test_switches(self):
        command = ["perplexity", self.model, "--ids", "1,2"]
        self.refused("top_k is 9", *command, "--top-k", "2,9")
        write_whole(self.model, without="shared_experts")
        write_config(self.model, SMALL, **WHOLE, n_shared_experts=0)
        self.refused("--no-shared: ", *command, "--no-shared")


class PerplexityTest(WholeTest):
    def measure(self, ids, *options):
        return self.json("perplexity", self.model, "--ids", joined(ids), *QUICK, *options)

    def losses(self):
        ids, rows = self.greedy()
        return [math.log(sum(map(math.exp, row))) - row[id] for id, row in zip(ids[1:], rows)]

    def test_windows_start_afresh(self):
        window, losses = self.greedy()[0][:8], self.losses()
        for last, windows in (5, 3), (1, 2):
            found = self.measure(2 * window + window[:last], "--context", 8)
            expected = 2 * losses[:7] + losses[: last - 1]
            counts = [found[key] for key in ("ids", "windows", "tokens")]
            self.assertEqual(counts, [16 + last, windows, len(expected)])
            [result] = found["results"]
            self.assertAlmostEqual(result["loss"], statistics.mean(expected), delta=2e-3)
            self.assertAlmostEqual(math.log(result["perplexity"]), result["loss"], delta=1e-5)

    def test_each_row_is_the_model_with_those_switches(self):
        ids = self.greedy()[0][:4]
        rows = self.measure(ids, "--mask", 1, "--top-k", "1-2", "--no-shared")["results"]
        switches = [(row["top_k"], row["masked"], row["no_shared"]) for row in rows]
        self.assertEqual(switches, [(2, 0, False), (2, 1, True), (1, 0, True), (2, 0, True)])
        self.assertEqual(len({row["loss"] for row in rows}), 4)
        self.assertAlmostEqual(rows[0]["loss"], statistics.mean(self.losses()[:3]), delta=2e-3)

        write_whole(self.model, without="shared_experts")
        write_config(self.model, SMALL, **WHOLE, num_experts_per_tok=1, n_shared_experts=0)
        text = self.vkmoe("perplexity", self.model, "--ids", joined(ids), *QUICK).stdout
        self.assertIn("3 predicted, of 4 ids in 1 window", text)
        self.assertAlmostEqual(float(text.split()[-2]), rows[2]["loss"], delta=1e-3)


class BenchTest(WholeTest):
    def bench(self, *options, code=0):
        return self.vkmoe("bench", self.model, "--whole", *QUICK, *options, code=code).stdout

    def test_json(self):
        text = self.bench(
            "--prompt", 0, "--decode", 3, "--depth", 4, "--sequences", "1,2", "--json"
        )
        document = json.loads(text)
        self.assertEqual(document["model"]["family"], "deepseek")
        self.assertEqual(
            [(cell["test"], cell["depth"], cell["sequences"]) for cell in document["results"]],
            [("tg3", 4, 1), ("tg3", 4, 2)],
        )
        for cell, tokens in zip(document["results"], [3, 6]):
            self.assertAlmostEqual(cell["tokens_s"] * cell["median_us"] / 1e6, tokens, delta=1e-3)
            self.assertTrue(min(cell["samples_us"]) <= cell["median_us"] <= cell["p95_us"])
        path = self.folder / "whole.json"
        path.write_text(text)
        self.refused("only the results of layers", "compare", path, path)

    def test_csv_with_traffic(self):
        options = ["--prompt", 2, "--decode", 0, "--memory", "25%", "--format", "csv"]
        [row] = csv.DictReader(self.bench(*options).splitlines())
        self.assertEqual((row["test"], row["model.type"], row["status"]), ("pp2", "f32", "ok"))
        self.assertIn("% hits", row["note"])

    def test_the_default_tests_at_a_depth_that_is_too_large(self):
        heading, *rows = self.bench("--depth", 2**21, code=1).splitlines()[-3:]
        self.assertEqual(heading.split()[:4], ["test", "depth", "sequences", "tokens"])
        for row, test in zip(rows, ["pp512", "tg128"]):
            self.assertRegex(row, rf"^{test} +{2**21} +1 +{test[2:]}( +-){{3}} skipped; .*context")


class InspectTest(WholeTest):
    def test_what_a_context_needs(self):
        usual = self.json("inspect", self.model)["model"]
        self.assertEqual((usual["context"], usual["attention"]["kind"]), (48, "grouped"))
        self.assertAlmostEqual(usual["weight_bytes"] / (4 * self.weight_count), 1.05, delta=0.05)
        (self.model / "model.safetensors").unlink()
        options = ["--context", 1024, "--sequences", 3, "--memory", "25%"]
        large = self.json("inspect", self.model, *options)["model"]
        # Each of 2 layers keeps a key and a value of 16 f16 values for each of 2 heads.
        self.assertEqual(large["cache_bytes"], 3 * 1024 * 2 * 2 * 16 * 2 * 2)
        self.assertGreater(large["working_bytes"], usual["working_bytes"])
        self.assertIsNone(large["fit"]["problem"])
        self.assertGreater(large["fit"]["host_bytes"], 0)
        text = self.vkmoe("inspect", self.model, *options).stdout
        for words in "3 sequences of 1024 tokens", "4 heads of 16 on 2 KV heads", "768 KiB":
            self.assertIn(words, text)
        self.assertTrue(
            self.json("inspect", self.model, "--memory", "1K")["model"]["fit"]["problem"]
        )

    def test_a_dense_model(self):
        (self.folder / "config.json").write_text(
            json.dumps(WHOLE | {"model_type": "llama", "hidden_size": 64, "num_hidden_layers": 3})
        )
        found = self.json("inspect", self.folder / "config.json", "--memory", "1G")
        self.assertEqual((found["dense_layers"], found["moe"]), ([0, 1, 2], []))
        self.assertEqual(found["model"]["fit"]["host_bytes"], 0)
        text = self.vkmoe("inspect", self.folder / "config.json").stdout
        self.assertIn("The whole model", text)
        self.assertNotIn("MoE blocks", text)

    def test_a_model_that_runs_only_as_layers(self):
        write_folder(self.folder, SMALL)
        for model in self.folder, case_arguments("deepseek-v4-fp4-hash")[0]:
            problem = self.json("inspect", model)["model"]["problem"]
            self.assertIn(
                f"not run as a whole model: {problem}", self.vkmoe("inspect", model).stdout
            )
            self.refused(problem, "inspect", model, "--context", 8)
