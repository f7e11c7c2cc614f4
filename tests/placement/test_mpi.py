"""libvkmoe-mpi and vkmoe-mpi under mpirun, on this machine alone."""

import json
import math
import os
import subprocess
import unittest

from files import read_rows
from program import CASES, ProgramTest, case_arguments

MPIRUN = os.environ.get("VKMOE_MPIRUN")
LOCAL = ["--oversubscribe", "--allow-run-as-root", "--bind-to", "none"]
LOCAL += ["--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]
CASE = "deepseek-v4-fp4-hash"


def ranks(count, *arguments, program="VKMOE_PROGRAM", fault=None):
    setting = ["env", f"VKMOE_FAULT={fault}"] if fault else []
    return ["-n", count, *setting, os.environ[program], *arguments]


@unittest.skipUnless(MPIRUN, "needs Open MPI")
class MpiTest(ProgramTest):
    def mpirun(self, *arguments):
        command = [MPIRUN, *LOCAL, *map(str, arguments)]
        return subprocess.run(
            command, capture_output=True, encoding="utf-8", timeout=300, check=False
        )

    def succeed(self, *arguments):
        done = self.mpirun(*arguments)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done.stdout

    def fail_with(self, words, *arguments):
        done = self.mpirun(*arguments)
        self.assertNotEqual(done.returncode, 0)
        self.assertEqual(done.stderr.count(words), 1, done.stderr)
        self.assertEqual((done.stdout, list(self.folder.iterdir())), ("", []))

    def run_case(self):
        files = ["--input", CASES / CASE / "case.safetensors", "--output", self.folder / "y"]
        return ["run", *case_arguments(CASE), *files, "--verify"]

    def test_library(self):
        self.succeed(*ranks(3, program="VKMOE_RANKS_TEST"))

    @unittest.skipUnless(os.environ.get("VKMOE_FAULTS_TEST"), "needs Linux")
    def test_each_call_fails_in_turn_on_one_rank(self):
        self.succeed(*ranks(2, program="VKMOE_FAULTS_TEST"))

    def test_a_golden_case_on_four_ranks_of_which_one_has_no_tokens(self):
        said = self.succeed(*ranks(4, *self.run_case(), "--shares", "0,2,1,1", "--json"))
        self.assertEqual(json.loads(said)["rank_tokens"].count(0), 1)
        got = read_rows(self.folder / "y")
        expected = read_rows(CASES / CASE / "case.safetensors")
        self.assertEqual(len(got["output"]), len(expected["output"]))
        for token, row in enumerate(expected["output"]):
            self.assertLess(math.dist(got["output"][token], row), 5e-3 * math.hypot(*row))
            self.assertCountEqual(got["expert_ids"][token], expected["expert_ids"][token])

    def test_routing_options_act_as_on_one_device(self):
        run = ["run", *case_arguments("qwen2-moe"), "--tokens", 20, "--verify", "--json"]
        run += ["--top-k", 3, "--mask", 1, "--no-shared", "--capacity", 0.6]
        run += ["--disable", "matrix,float16", "--output"]
        spread = self.succeed(*ranks(2, *run, self.folder / "y", "--shares", "1,2"))
        single = [os.environ["VKMOE_SINGLE"], *map(str, run), self.folder / "one"]
        drops = json.loads(subprocess.check_output(single, stderr=subprocess.DEVNULL))["drops"]
        self.assertEqual(json.loads(spread)["drops"], drops)
        self.assertGreater(drops["dropped_pairs"], 0)
        got, expected = (read_rows(self.folder / name) for name in ("y", "one"))
        self.assertEqual(got["expert_ids"], expected["expert_ids"])
        for row, wanted in zip(got["output"], expected["output"]):
            self.assertLessEqual(math.dist(row, wanted), 5e-3 * math.hypot(*wanted))

    def test_a_limit_on_file_sizes_is_an_error_and_no_signal(self):
        limited = ranks(1, *self.run_case(), program="VKMOE_PLANTED", fault="limited")
        self.fail_with("File too large", *limited)

    def test_a_failing_rank_ends_all_with_no_output(self):
        faults = {
            "killed": "signal 9",
            "lost": "rank 1: vkWaitForFences: the device was lost",
            "wrong": "differs from the CPU reference",
        }
        run = self.run_case()
        for fault, words in faults.items():
            with self.subTest(fault):
                planted = ranks(1, *run, program="VKMOE_PLANTED", fault=fault)
                self.fail_with(words, *ranks(1, *run), ":", *planted)

    def test_mistakes_are_reported_once(self):
        run = self.run_case()
        absent = ["run", self.folder / "absent", *run[2:]]
        self.fail_with("rank 1: ", *ranks(1, *run), ":", *ranks(1, *absent))
        self.fail_with("each of the 2 ranks", *ranks(2, *run, "--shares", "1"))

    def test_bench(self):
        bench = ["bench", "--custom", "16,8,12,3,8", "--type", "f32", "--tokens", "1,40", "--json"]
        done = self.mpirun(*ranks(2, *bench))
        report = json.loads(done.stdout)
        software = report["device"]["kind"] == "software"
        self.assertEqual(done.stderr.count("runs on the CPU"), software)
        path = self.folder / "ranks.json"
        path.write_text(done.stdout)
        compare = [os.environ["VKMOE_SINGLE"], "compare", path, path, "--json"]
        run = json.loads(subprocess.check_output(compare))["runs"][1]
        self.assertEqual(run["geometric_mean"], 1)
        self.assertIn("2 ranks", run["label"])
        _, result = report["results"]
        self.assertLess(result["error"], 5e-3)
        self.assertGreater(result["median_us"], 0)
        traffic = result["traffic"]
        self.assertTrue(40 < traffic["sent_tokens"] <= 80)
        self.assertEqual(traffic["sent_bytes"], traffic["sent_tokens"] * (4 * 16 + 8 * 3))
