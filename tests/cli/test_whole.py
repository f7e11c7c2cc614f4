"""vkmoe generate, perplexity, bench --whole and inspect, on a whole model.

Other tests hold the logits to references. These hold each command to the logits.
"""

import csv
import json
import math
import os
import signal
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
QUICK = ["--disable", "matrix"]  # those kernels take lavapipe the longest to compile


def joined(ids):
    return ",".join(map(str, ids))


def ranked(row):
    return sorted(range(len(row)), key=lambda id: -row[id])


class WholeTest(ProgramTest):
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

    def logits_of(self, ids):
        options = ["--ids", joined(ids), "--max-tokens", 0, "--logits", self.output, *QUICK]
        self.assertEqual(self.vkmoe("generate", self.model, *options).stdout, "")
        written, rows = self.written()
        self.assertEqual(written, ids)
        return rows

    def sample(self, *options):
        """The new ids, each with the logits that it was chosen from."""
        done = self.vkmoe(*self.prompted, "--max-tokens", 24, "--logits", self.output, *options)
        ids, rows = self.written()
        self.assertEqual((ids[: len(PROMPT)], len(ids)), (PROMPT, len(PROMPT) + 24))
        self.assertEqual(done.stdout, joined(ids[len(PROMPT) :]) + "\n")
        return ids[len(PROMPT) :], rows[len(PROMPT) - 1 :]

    def assert_close(self, rows, expected):
        for row, other in zip(rows, expected, strict=True):
            self.assertLess(math.dist(row, other), 1e-2 * math.hypot(*other))


class GenerateTest(WholeTest):
    def test_greedy_ids_follow_their_logits(self):
        ids, rows = self.sample()
        self.assertEqual(ids, [ranked(row)[0] for row in rows])
        self.assertGreater(len(set(ids)), 8)
        self.assert_close(self.written()[1], self.logits_of(PROMPT + ids))
        for options in ["--step-tokens", 2], ["--memory", "25%"], ["--device", "0,0"]:
            with self.subTest(options):
                self.assert_close(self.sample(*options)[1], rows)

    def test_ids_from_a_file_and_stop_ids(self):
        ids, _ = self.sample()
        text = self.folder / "ids.txt"
        text.write_text(f"\ufeff{PROMPT}\r\n".replace(" ", "\r\n"), "utf-8", newline="")
        found = self.json("generate", self.model, "--input", text, "--max-tokens", 3, *QUICK)
        self.assertEqual((found["ids"], found["ended_by"]), (ids[:3], "max-tokens"))
        self.assertEqual((found["prompt_tokens"], found["context"]), (5, 8))
        stop = ["--stop", f"{min(set(range(VOCABULARY)) - set(ids))},{ids[4]}"]
        found = self.json(*self.prompted, *stop, "--max-tokens", 10**9)
        self.assertEqual(found["ids"], ids[: ids.index(ids[4]) + 1])
        self.assertEqual((found["ended_by"], found["context"]), ("stop", TRAINED_CONTEXT))

    def test_each_rule_of_sampling_is_applied(self):
        def places(*options):
            ids, rows = self.sample(*options)
            return [ranked(row).index(id) for id, row in zip(ids, rows)]

        self.assertEqual(set(places("--top-k", 2)), {0, 1})
        self.assertEqual(set(places("--top-p", 0.001, "--temperature", 5)), {0})
        self.assertEqual(set(places("--min-p", 1)), {0})
        hot = ["--temperature", 5, "--seed"]
        first, again, other = places(*hot, 1), places(*hot, 1), places(*hot, 2)
        self.assertGreater(max(first), 10)
        self.assertEqual(first, again)
        self.assertNotEqual(first, other)

        for window in None, 2:
            limit = ["--repeat-window", window] if window else []
            ids, rows = self.sample("--repeat-penalty", 0.125, *limit)
            for at, row in enumerate(rows):
                for id in set((PROMPT + ids[:at])[-(window or 99) :]):
                    row[id] *= 8 if row[id] > 0 else 0.125
            self.assertEqual(ids, [ranked(row)[0] for row in rows])

    def test_a_full_context(self):
        self.refused(f"full at {TRAINED_CONTEXT} ids", *self.prompted, "--max-tokens", 44)
        self.refused("5 with 4 new ids needs 9", *self.prompted, "--max-tokens", 4, "--context", 8)
        self.refused("full at 5 ids", *self.prompted, "--stop", 1, "--context", 5)
        done = self.vkmoe(*self.prompted, "--max-tokens", 45, "--context", 50)
        self.assertIn(f"trained on up to {TRAINED_CONTEXT} ids", done.stderr)
        ids = list(map(int, done.stdout.split(",")))
        self.assertEqual(len(ids), 45)

        stop = ["--stop", min(set(range(VOCABULARY)) - set(ids))]
        done = self.vkmoe(*self.prompted, *stop, "--context", 8, "--logits", self.output, code=1)
        self.assertIn("full at 8 ids", done.stderr)
        self.assertEqual(done.stdout, joined(ids[:3]) + "\n")
        self.assertEqual(self.written()[0], PROMPT + ids[:3])

    @unittest.skipIf(os.name == "nt", "needs POSIX signals")
    def test_an_interrupted_run_keeps_its_ids_and_writes_no_file(self):
        endless = [*self.prompted, "--max-tokens", 99000, "--context", 100000]
        for options in [], ["--json"]:
            with self.started(*endless, "--logits", self.output, *options) as process:
                if options:
                    self.assertTrue(any("new ids" in line for line in process.stderr))
                else:
                    self.assertRegex(process.stdout.read(8), r"^\d+,\d+,")
                process.send_signal(signal.SIGINT)
                rest = process.stdout.read()
            self.assertEqual(process.returncode, -signal.SIGINT)
            self.assertEqual(list(self.folder.glob("logits*")), [])
        found = json.loads(rest)
        self.assertEqual(found["ended_by"], "signal")
        self.assertTrue(0 < len(found["ids"]) < 99000)

    def test_the_example_prints_the_same_ids(self):
        example = os.environ.get("VKMOE_EXAMPLE") or self.skipTest("needs VKMOE_EXAMPLES")
        printed = subprocess.check_output([example, self.model, joined(PROMPT)], text=True)
        self.assertEqual(list(map(int, printed.split())), self.sample()[0][:16])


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
        write_whole(self.model, without=["model.layers.1.self_attn.k_proj"])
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
        write_config(self.model, SMALL, **WHOLE, n_shared_experts=0)
        self.refused("shared", *command, "--no-shared")


class PerplexityTest(WholeTest):
    IDS = tuple(7 * i * i % VOCABULARY for i in range(21))

    def measure(self, *options):
        return self.json("perplexity", self.model, "--ids", joined(self.IDS), *QUICK, *options)

    def test_the_loss_is_that_of_the_logits(self):
        for context, sizes in (None, [21]), (8, [8, 8, 5]), (10, [10, 10]):
            losses, ids = [], list(self.IDS)
            for size in sizes:
                window, ids = ids[:size], ids[size:]
                for id, row in zip(window[1:], self.logits_of(window)):
                    losses.append(math.log(sum(map(math.exp, row))) - row[id])
            found = self.measure(*(["--context", context] if context else []))
            [result] = found["results"]
            counts = [found[key] for key in ("ids", "windows", "tokens")]
            self.assertEqual(counts, [21, len(sizes), len(losses)])
            self.assertAlmostEqual(result["loss"], sum(losses) / len(losses), delta=2e-3)
            self.assertAlmostEqual(math.log(result["perplexity"]), result["loss"], delta=1e-5)

    def test_each_row_is_the_model_with_those_switches(self):
        def loss_with(**changes):
            write_config(self.model, SMALL, **WHOLE, **changes)
            return self.measure()["results"][0]["loss"]

        rows = self.measure("--mask", 1, "--sweep", "no-shared", "--top-k", "1-2")["results"]
        self.assertEqual(
            [(row["top_k"], row["masked"], row["no_shared"]) for row in rows],
            [(2, 0, 0), (2, 1, 0), (2, 0, 1), (3, 0, 1), (1, 0, 0), (2, 0, 0)],
        )
        losses = [row["loss"] for row in rows]
        self.assertEqual((len(set(losses)), losses[5]), (5, losses[0]))
        text = self.vkmoe(
            "perplexity", self.model, "--ids", joined(self.IDS), "--no-shared", *QUICK
        )
        self.assertIn("20 predicted, of 21 ids in 1 window", text.stdout)
        self.assertRegex(text.stdout, rf"top 2, no shared +{losses[2]:.5f}"[:-1])
        self.assertAlmostEqual(losses[4], loss_with(num_experts_per_tok=1), delta=1e-3)
        self.assertAlmostEqual(losses[2], loss_with(n_shared_experts=0), delta=1e-3)


class BenchTest(WholeTest):
    def bench(self, *options, code=0):
        return self.vkmoe("bench", self.model, "--whole", *QUICK, *options, code=code).stdout

    def test_json(self):
        text = self.bench(
            "--prompt", 9, "--decode", 3, "--depth", 4, "--sequences", "1,2", "--json"
        )
        document = json.loads(text)
        self.assertEqual(document["model"]["family"], "deepseek")
        self.assertEqual(
            [(cell["test"], cell["depth"], cell["sequences"]) for cell in document["results"]],
            [("pp9", 4, 1), ("tg3", 4, 1), ("pp9", 4, 2), ("tg3", 4, 2)],
        )
        for cell, tokens in zip(document["results"], [9, 3, 18, 6]):
            self.assertAlmostEqual(cell["tokens_s"] * cell["median_us"] / 1e6, tokens, delta=1e-3)
            self.assertTrue(min(cell["samples_us"]) <= cell["median_us"] <= cell["p95_us"])
        path = self.folder / "whole.json"
        path.write_text(text)
        self.refused("only the results of layers", "compare", path, path)

    def test_the_default_tests_as_a_table(self):
        rows = [line.split()[:4] for line in self.bench().splitlines()[-3:]]
        self.assertEqual(rows[0], ["test", "depth", "sequences", "tokens"])
        self.assertEqual(rows[1:], [["pp512", "0", "1", "512"], ["tg128", "0", "1", "128"]])

    def test_csv_with_traffic_and_a_test_that_is_too_large(self):
        options = ["--prompt", 0, "--decode", 2, "--depth", f"0,{2**21}", "--memory", "25%"]
        timed, skipped = csv.DictReader(self.bench(*options, "--format", "csv").splitlines())
        self.assertEqual(
            (timed["test"], timed["model.type"], timed["status"]), ("tg2", "f32", "ok")
        )
        self.assertIn("% hits", timed["note"])
        self.assertEqual((skipped["status"], skipped["tokens_s"]), ("skipped", ""))
        self.assertIn("context", skipped["note"])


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
            self.assertIn(f"not run as a whole model: {problem}", self.vkmoe("inspect", model).stdout)
            self.refused(problem, "inspect", model, "--context", 8)
