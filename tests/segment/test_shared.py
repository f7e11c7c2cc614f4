"""--shared: the isolated pieces leave the routed experts, and join the shared one unweighted."""

import math
import struct

from checkpoints import EXPERTS, FP8, NUMBERED, WIDTH, apart, fused, mlp, read_tensors, tensor
from program import case_arguments
from segmenting import SegmentTest, config_of

GROUPS = {"topk_method": "group_limited_greedy", "n_group": 2, "topk_group": 1}
PREFIX = "model.layers.0.mlp."


def silenced(tensors):
    """Routed experts that add nothing, which leaves the shared one to be seen."""
    return {
        name: (dtype, shape, bytes(len(data)) if name.startswith("experts.") else data)
        for name, (dtype, shape, data) in tensors.items()
    }


def block_of(folder):
    return {name.removeprefix(PREFIX): value for name, value in read_tensors(folder).items()}


class SharedTest(SegmentTest):
    def shared_output(self, folder):
        config = config_of(folder)
        return self.forward(self.model(config["model_type"], silenced(block_of(folder)), **config))[
            "output"
        ]

    def test_the_shared_expert_gains_the_first_expert(self):
        for layout, kind, count in (apart, "BF16", 1), (fused, "fp8:F32", 1), (fused, "F16", 0):
            with self.subTest(kind):
                keys = FP8 | {"n_shared_experts": count}
                routed = layout(kind)
                block = routed | (mlp("shared_experts", kind) if count else {})
                model = self.model("deepseek_v2", block, **keys)
                # A router of zeros ties, so picks expert 0, whose sigmoid of a half is doubled.
                dtype, shape, data = routed["gate.weight"]
                first = self.model(
                    "deepseek_v2",
                    block | {"gate.weight": (dtype, shape, bytes(len(data)))},
                    **keys,
                    scoring_func="sigmoid",
                    routed_scaling_factor=2,
                    num_experts_per_tok=1,
                )
                report = self.segment(model, 4, "--shared", 4)
                self.assertTrue(report["changes_function"])
                self.assertIn("This changes the function", report["notes"][0])
                after = report["after"]
                self.assertEqual(
                    (after["experts"], after["top_k"], after["shared"]["width"]),
                    (12, 4, (count + 1) * WIDTH),
                )
                for mine, theirs in zip(
                    self.shared_output(self.output), self.forward(first)["output"]
                ):
                    self.assertLess(math.dist(mine, theirs), 1e-5 * math.hypot(*theirs))

    def test_each_group_gives_up_its_first_experts(self):
        model = self.model("deepseek_v2", apart("BF16"), **GROUPS)
        self.segment(model, 2)
        whole = block_of(self.output)
        self.segment(model, 2, "--shared", 2)
        left = block_of(self.output)
        for index, piece in enumerate((1, 2, 3, 5, 6, 7)):
            self.assertEqual(
                left[f"experts.{index}.down_proj.weight"],
                whole[f"experts.{piece}.down_proj.weight"],
            )
        rows = [row for [row] in struct.iter_unpack("256s", whole["gate.weight"][2])]
        self.assertEqual(left["gate.weight"][2], b"".join(rows[1:4] + rows[5:]))
        isolated = b"".join(whole[f"experts.{piece}.up_proj.weight"][2] for piece in (0, 4))
        self.assertEqual(left["shared_experts.up_proj.weight"][2], isolated)
        self.not_segmented("a multiple of 2 for the groups", model, 2, "--shared", 1)

    def test_groups_are_still_ranked_as_other_programs_do(self):
        tensors = apart("BF16") | {"gate.e_score_correction_bias": tensor("F32", EXPERTS)}
        model = self.model("deepseek_v3", tensors, n_group=2, topk_group=1, n_shared_experts=0)
        after = self.segment(model, 2, "--shared", 2)["after"]
        self.assertEqual((after["experts"], after["groups"], after["group_best"]), (6, 2, 2))
        self.assertEqual(self.json("inspect", self.output)["moe"], [after | {"layers": [0]}])

    def test_without_cutting(self):
        report = self.segment(self.model("deepseek", apart("BF16")), 1, "--shared", 1)
        [kind] = self.json("inspect", self.output)["moe"]
        self.assertEqual(kind, report["after"] | {"layers": [0]})
        self.assertEqual((kind["experts"], kind["top_k"], kind["shared"]["width"]), (3, 1, WIDTH))

    def test_an_empty_shared_expert_is_replaced(self):
        empty = {name: ("BF16", [0, 0], b"") for name in mlp("shared_experts", "BF16")}
        self.segment(self.model("deepseek", apart("BF16") | empty), 1, "--shared", 1)
        self.assertEqual(self.json("inspect", self.output)["moe"][0]["shared"]["width"], WIDTH)

    def test_refusals(self):
        mixed = (
            apart("fp4", NUMBERED)
            | mlp("shared_experts", "BF16", NUMBERED)
            | {"gate.bias": tensor("F32", EXPERTS)}
        )
        for words, model, factor, count in (
            ("no shared expert in its format", self.model("olmoe", fused("F16")), 2, 1),
            ("behind a gate", case_arguments("qwen2-moe")[0], 2, 1),
            ("hash table", case_arguments("deepseek-v4-fp4-hash")[0], 5, 1),
            ("must leave a routed expert", self.model("deepseek", fused("F16")), 2, 4),
            (
                "which it would join, is BF16",
                self.model("deepseek_v4", mixed, "layers.0.ffn.", n_shared_experts=1),
                2,
                1,
            ),
        ):
            self.not_segmented(words, model, factor, "--shared", count)
