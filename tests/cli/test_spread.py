"""--memory and lists of devices, and run's routing options on top of them."""

from files import read_rows
from program import CASES, ProgramTest, case_arguments

CASE = "qwen2-moe"
RUN = ["run", *case_arguments(CASE), "--input", CASES / CASE / "case.safetensors", "--verify"]
BENCH = ["bench", "--custom", "160,32,4,2", "--disable", "matrix", "--tokens", 1]


class SpreadTest(ProgramTest):
    def test_run_says_where_the_experts_were(self):
        [whole] = self.json(*RUN)["placement"]
        self.assertEqual(whole["fit"]["host_bytes"], 0)
        report = self.json(*RUN, "--memory", "25%", "--device", "0,0")
        self.assertTrue(report["verify"]["passed"])
        fits = [member["fit"] for member in report["placement"]]
        self.assertEqual(len(fits), 2)
        routed = sum(fit["resident_bytes"] + fit["host_bytes"] for fit in fits)
        self.assertEqual(routed, whole["fit"]["resident_bytes"])
        self.assertLessEqual(4 * sum(fit["resident_bytes"] for fit in fits), routed)
        self.assertGreater(report["placement"][1]["traffic"]["sent_bytes"], 0)
        self.assertRegex(self.vkmoe(*RUN, "--memory", "25%").stdout, r"in host memory\n.*% hits")

    def test_a_budget_that_is_too_small_is_refused(self):
        output = self.folder / "y.safetensors"
        self.refused("budget", *RUN, "--memory", "1K", "--output", output)
        self.assertFalse(output.exists())
        self.refused("--memory: ", *RUN, "--memory", "12", code=2)

    def test_switches_and_a_capacity_hold_on_any_placement(self):
        for spread in [], ["--memory", "25%", "--device", "0,0"]:
            output = self.folder / "y.safetensors"
            options = ["--top-k", 3, "--mask", 1, "--capacity", 0.5, "--output", output]
            self.assertTrue(self.json(*RUN, *spread, *options)["verify"]["passed"])
            ids = read_rows(output)["expert_ids"]
            self.assertEqual({len(row) for row in ids}, {3})
            self.assertTrue(any(-1 in row for row in ids))

    def test_inspect_says_what_will_fit(self):
        model = case_arguments(CASE)[0]
        report = self.json("inspect", model, "--memory", "50%")
        fit = report["fit"]
        self.assertIsNone(fit["problem"])
        self.assertEqual(2 * fit["resident_experts"], fit["experts"])
        sizes = fit["fixed_bytes"] + fit["resident_bytes"] + fit["host_bytes"]
        self.assertEqual(sizes, report["device_bytes"])
        self.assertIn("budget", self.json("inspect", model, "--memory", "1K")["fit"]["problem"])
        self.assertIn("in host memory", self.vkmoe("inspect", model, "--memory", "50%").stdout)

    def test_bench_counts_the_traffic_of_one_layer(self):
        self.assertIsNone(self.json(*BENCH)["results"][0]["traffic"])
        report = self.json(*BENCH, "--memory", "0%")
        self.assertEqual(report["settings"], ["memory 0%"])
        traffic = report["results"][0]["traffic"]
        self.assertEqual((traffic["hits"], traffic["misses"]), (0, 2))
        self.assertEqual((traffic["sent_bytes"], traffic["returned_bytes"]), (0, 0), "untimed")
        [cell] = self.json(*BENCH, "--device", "0,0")["results"]
        self.assertEqual((cell["status"], cell["floor_percent"]), ("ok", None))
        self.assertIn("sent", cell["note"])
