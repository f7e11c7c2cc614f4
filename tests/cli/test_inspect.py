"""vkmoe inspect"""

import math

from models import SMALL, V2_LITE, Shape, write_config, write_folder, write_q4_k_m
from program import CASES, ProgramTest, case_arguments

V3 = Shape(7168, 2048, 256, 8, 1)
V3_RULES = {
    "model_type": "deepseek_v3",
    "num_hidden_layers": 61,
    "first_k_dense_replace": 3,
    "scoring_func": "sigmoid",
    "topk_method": "noaux_tc",
    "n_group": 8,
    "topk_group": 4,
    "norm_topk_prob": True,
    "routed_scaling_factor": 2.5,
    "quantization_config": {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [128, 128]},
}


class InspectTest(ProgramTest):
    def test_a_config_alone_as_text(self):
        write_config(self.folder, V3, **V3_RULES)
        text = self.vkmoe("inspect", self.folder / "config.json").stdout
        for words in (
            "deepseek_v3: 61 layers, 58 with experts",
            "No weights found",
            "Layers 0-2: dense",
            "Layers 3-60, each:",
            "256 of width 2048, fp8",
            "top 8 by score plus bias, in the best 4 of 8 groups",
            "409,663,695,276,000, ignoring the group limit",
            "normalised, scaled by 2.5",
            "657B, of which 23.1B are active",
        ):
            self.assertIn(words, text)

    def test_a_config_alone_as_json(self):
        write_config(self.folder, V3, **V3_RULES)
        model = self.json("inspect", self.folder)
        [kind] = model["moe"]
        expert, router = 3 * 7168 * 2048, 256 * 7168 + 256
        self.assertEqual(model["dense_layers"] + kind["layers"], list(range(61)))
        self.assertEqual(model["parameters"], 58 * (257 * expert + router))
        self.assertEqual(model["active_parameters"], 58 * (9 * expert + router))
        self.assertAlmostEqual(model["device_bytes"] / model["parameters"], 1.025, delta=0.025)
        self.assertEqual((kind["groups"], kind["groups_kept"], kind["group_best"]), (8, 4, 2))

    def test_combinations(self):
        for experts, top_k, words in (
            (1, 1, "1"),
            (16, 2, "120"),
            (64, 8, "4,426,165,368"),
            (1024, 12, f"{math.comb(1024, 12):,}"),
            (4096, 256, "about 1.975e414"),
        ):
            write_config(self.folder, Shape(64, 32, experts, top_k, 0))
            self.assertIn(f"combinations   {words}\n", self.vkmoe("inspect", self.folder).stdout)
            [kind] = self.json("inspect", self.folder)["moe"]
            self.assertEqual(kind["combinations"], str(math.comb(experts, top_k)))

    def test_groups_can_be_set(self):
        write_config(self.folder, V3, **V3_RULES)
        for text, expected in ("16,3", (16, 3)), ("none", (0, 0)):
            [kind] = self.json("inspect", self.folder, "--groups", text)["moe"]
            self.assertEqual((kind["groups"], kind["groups_kept"]), expected)
        self.refused("256", "inspect", self.folder, "--groups", "7,2")

    def test_types_come_from_the_weights(self):
        write_folder(self.folder, SMALL)
        write_config(self.folder, SMALL, torch_dtype="float32")
        model = self.json("inspect", self.folder)
        self.assertTrue(model["has_weights"])
        self.assertEqual(model["moe"][0]["routed"]["up_type"], "bf16")
        path = self.folder / "mixed.gguf"
        write_q4_k_m(path, Shape(256, 128, 4, 2, 2), "q5_0", "q6_k")
        self.assertIn("gate q4_k, up q4_k, down q6_k", self.vkmoe("inspect", path).stdout)

    def test_like_layers_are_folded_across_gaps(self):
        qwen = {"model_type": "qwen3_moe", "num_experts": 8, "num_hidden_layers": 7}
        write_config(self.folder, SMALL, **qwen, first_k_dense_replace=0, mlp_only_layers=[2, 4])
        text = self.vkmoe("inspect", self.folder).stdout
        self.assertIn("Layers 2, 4: dense", text)
        self.assertIn("Layers 0-1, 3, 5-6, each:", text)

    def test_hash_layers_are_told_apart(self):
        model, _, layer = case_arguments("deepseek-v4-fp4-hash")
        kinds = self.json("inspect", model)["moe"]
        self.assertEqual(
            [kind["hash_rows"] > 0 for kind in kinds], [layer in kind["layers"] for kind in kinds]
        )
        self.assertIn("from a hash table", self.vkmoe("inspect", model).stdout)

    def test_an_unreadable_layer_leaves_the_others(self):
        write_folder(self.folder, SMALL)
        whole = self.json("inspect", self.folder)
        write_config(self.folder, SMALL, num_hidden_layers=3)
        model = self.json("inspect", self.folder, "--memory", "1G")
        [entry] = model["unreadable"]
        self.assertEqual((whole["unreadable"], entry["layer"], model["moe"]), ([], 2, whole["moe"]))
        self.assertIn("layers.2.mlp.gate.weight is missing", entry["problem"])
        self.assertIn("cannot be read", model["fit"]["problem"])
        text = self.vkmoe("inspect", self.folder).stdout
        for words in "3 layers, 2 with experts", "Layer 2 cannot be read: ", "Only the readable":
            self.assertIn(words, text)
        write_config(self.folder, SMALL, num_hidden_layers=3, first_k_dense_replace=2)
        self.refused("gate.weight is missing", "inspect", self.folder)

    def test_refusals(self):
        self.refused("missing", "inspect", CASES / "missing")
        write_config(self.folder, V2_LITE, quantization_config={"quant_method": "gptq"})
        self.refused("gptq", "inspect", self.folder)
        write_config(self.folder, V2_LITE, model_type="new\x1b[31m")
        self.refused("new?[31m", "inspect", self.folder)
