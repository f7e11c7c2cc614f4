"""Segmented golden cases against what transformers returned for the originals."""

import json
import shutil

from files import read_rows
from program import CASES, case_arguments
from segmenting import SegmentTest, config_of, run_of

FACTORS = {
    "deepseek-v3-negative-bias": (2, 4),
    "qwen2-moe": (2, 3, 4),
    "deepseek-v4-fp4-hash": (5,),
    "gguf-gpt-oss": (2,),
}


class GoldenTest(SegmentTest):
    def test_outputs_are_kept(self):
        for name, factors in FACTORS.items():
            model, _, layer = case_arguments(name)
            golden = CASES / name / "case.safetensors"
            for factor in factors:
                with self.subTest(name, factor=factor):
                    report = self.segment(model, factor)
                    got = self.forward(report["model"], layer, golden)
                    self.assert_same(got, read_rows(golden), factor, run=run_of(report))

    def test_groups_twice_over_on_the_device(self):
        model, *layer = case_arguments("deepseek-v3-negative-bias")
        golden, result = model.parent / "case.safetensors", self.folder / "result.safetensors"
        report = self.segment(self.segment(model, 2)["model"], 2)
        changed = {"n_group": 16, "topk_group": 8, "n_routed_experts": 64, "n_shared_experts": 4}
        changed |= {
            "num_experts_per_tok": 16,
            "moe_intermediate_size": 4,
            "routed_scaling_factor": 10,
        }
        self.assertEqual(config_of(self.output), config_of(model) | changed)
        self.assertFalse(report["needs_vkmoe"] or report["notes"])
        self.vkmoe("run", self.output, *layer, "--input", golden, "--output", result)
        self.assert_same(read_rows(result), read_rows(golden), 4, tolerance=5e-3, run=4)

    def test_groups_as_version_0_2_cut_them(self):
        """It kept the pieces side by side, as in a model without groups, and added a key."""
        model = case_arguments("deepseek-v3-negative-bias")[0]
        golden = model.parent / "case.safetensors"

        def change(folder, **keys):
            (folder / "config.json").write_text(json.dumps(config_of(folder) | keys))

        plain = shutil.copytree(model, next(self.paths))
        change(plain, n_group=1)
        self.segment(plain, 2)
        change(self.output, n_group=4, vkmoe_group_best=4)
        self.assert_same(self.forward(self.output, 0, golden), read_rows(golden), 2)
        self.not_segmented("vkmoe_group_best is 4, which other programs ignore", self.output, 2)

    def test_a_cut_through_a_block_is_refused(self):
        for name, words in (
            (
                "deepseek-v4-fp4-hash",
                "experts.0.w2.weight is fp4 in blocks of 32, and cutting its width of 160",
            ),
            ("gguf-v3-q2_k-q3_k", "ffn_down_exps.weight is q3_k in blocks of 256"),
        ):
            self.not_segmented(words, case_arguments(name)[0], 2)
