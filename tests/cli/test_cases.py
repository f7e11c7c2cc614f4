"""The golden cases, whose expected results come from transformers, on each kernel path."""

import math

from files import read_rows
from program import CASES, ProgramTest, case_arguments


def routes(tensors):
    """Each token's weights by expert."""
    return [
        {expert: tensors["expert_weights"][token][k] for k, expert in enumerate(experts)}
        for token, experts in enumerate(tensors["expert_ids"])
    ]


class CasesTest(ProgramTest):
    def check_case(self, case, options):
        tensors, output = case / "case.safetensors", self.folder / "result.safetensors"
        files = ["--input", tensors, "--output", output]
        self.vkmoe("run", *case_arguments(case.name), *files, "--verify", *options)
        got, expected = read_rows(output), read_rows(tensors)
        got_routes = routes(got)
        self.assertEqual(len(got["output"]), len(expected["output"]))
        for token, route in enumerate(routes(expected)):
            self.assertEqual(got_routes[token].keys(), route.keys())
            for expert, weight in route.items():
                self.assertAlmostEqual(got_routes[token][expert] / weight, 1, delta=1e-4)
            row = expected["output"][token]
            self.assertLess(math.dist(got["output"][token], row), 5e-3 * math.hypot(*row))

    def check_cases(self, *options):
        cases = sorted(path.parent for path in CASES.glob("*/case.json"))
        self.assertTrue(cases)
        for case in cases:
            with self.subTest(case.name):
                self.check_case(case, options)

    def test_default(self):
        self.check_cases()

    def test_without_matrix_units(self):
        self.check_cases("--disable", "matrix")

    def test_without_any_feature(self):
        self.check_cases("--disable", "matrix,subgroups,float16,int8-dot")
