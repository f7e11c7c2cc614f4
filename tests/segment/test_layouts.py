"""Every layout, type and way of making up for the gates keeps the layer's output."""

import json
import struct

from checkpoints import (
    EXPERTS,
    FP8,
    HIDDEN,
    NUMBERED,
    apart,
    fused,
    gpt_oss,
    mlp,
    read_tensors,
    tensor,
    under,
    write_tokens,
)
from files import write_gguf
from models import TYPES as GGUF_TYPES
from models import Shape, random_matrices, write_q4_k_m
from segmenting import SegmentTest, config_of

BIAS = {"gate.e_score_correction_bias": tensor("BF16", EXPERTS)}


class LayoutTest(SegmentTest):
    def test_down_weights_make_up_for_the_gates(self):
        granite = fused(
            "BF16", "router.layer.weight", "input_linear.weight", "output_linear.weight"
        )
        moe = {"prefix": "model.layers.0.block_sparse_moe."}
        for family, tensors, keys, factors in (
            (
                "deepseek",
                apart("BF16") | mlp("shared_experts", "BF16"),
                {"n_shared_experts": 1},
                (2, 4),
            ),
            ("mixtral", apart("F16", NUMBERED), moe | {"shards": 3}, (2, 3, 4)),
            ("granitemoe", granite, moe, (3, 4)),
            ("olmoe", fused("F32"), {}, (2, 3)),
            ("qwen3_moe", apart("fp8:F32"), FP8, (3, 4)),
            ("qwen3_moe", fused("fp8:F8_E8M0"), FP8, (4,)),
            ("gpt_oss", gpt_oss("BF16"), {}, (2, 3)),
            ("gpt_oss", gpt_oss("mxfp4"), {}, (4,)),
        ):
            model = self.model(family, tensors, **keys)
            for factor in factors:
                with self.subTest(family, factor=factor):
                    report = self.assert_kept(model, factor)
                    self.assertEqual(report["compensation"], "down_weights")
                    self.assertFalse(report["needs_vkmoe"])
                    types = {report[side]["routed"]["down_type"] for side in ("before", "after")}
                    self.assertEqual(len(types) > 1, "now F32" in str(report["notes"]))
                    self.assertTrue(len(types) == 1 or factor == 3)

    def test_the_scale_makes_up_for_gates_that_shrink(self):
        groups = {"n_group": 2, "topk_group": 1}
        for family, tensors, keys, scale in (
            ("deepseek_v2", apart("BF16"), groups | {"topk_method": "group_limited_greedy"}, 7.5),
            ("deepseek_v3", fused("fp8:F32") | BIAS, FP8 | groups, 7.5),
            ("deepseek_v3", apart("BF16") | BIAS, {"scoring_func": "softmax"}, 7.5),
            ("deepseek_v3", apart("BF16") | BIAS, {"norm_topk_prob": False}, 2.5),
        ):
            with self.subTest(family, **keys):
                self.assert_kept(self.model(family, tensors, routed_scaling_factor=2.5, **keys), 3)
                self.assertEqual(config_of(self.output)["routed_scaling_factor"], scale)

    def test_keys_that_were_left_to_their_defaults(self):
        model = self.model(
            "deepseek_v3",
            apart("BF16", experts=256) | {"gate.e_score_correction_bias": tensor("F32", 256)},
        )
        keys = config_of(model)
        del keys["routed_scaling_factor"], keys["n_routed_experts"]
        (model / "config.json").write_text(json.dumps(keys))
        self.assert_kept(model, 2)
        self.assertEqual(config_of(self.output)["routed_scaling_factor"], 5)

    def test_fp8_stays_fp8_when_its_scales_widen(self):
        report = self.assert_kept(self.model("qwen3_moe", fused("fp8:BF16"), **FP8), 3)
        self.assertEqual((report["after"]["routed"]["down_type"], report["notes"]), ("fp8", []))

    def test_the_bias_for_images_is_cut_too(self):
        biases = dict.fromkeys(["gate.bias", "gate.bias_vl"], tensor("F32", EXPERTS))
        self.assert_kept(self.model("deepseek_v4", fused("F16") | biases, "layers.0.ffn."), 2)
        cut = read_tensors(self.output)
        self.assertEqual(cut["layers.0.ffn.gate.bias_vl"], cut["layers.0.ffn.gate.bias"])

    def test_blocks_for_multi_token_prediction_are_cut_like_layers(self):
        block = apart("fp4", NUMBERED) | {"gate.bias": tensor("F32", EXPERTS)}
        tensors = (
            under("layers.0.ffn.", block)
            | under("layers.1.ffn.", block)
            | under("mtp.0.ffn.", block)
        )
        self.assertEqual(self.assert_kept(self.model("deepseek_v4", tensors, ""), 2)["blocks"], 3)
        cut = read_tensors(self.output)
        layer = {name[13:]: value for name, value in cut.items() if name.startswith("layers.0.")}
        self.assertEqual(
            cut,
            under("layers.0.ffn.", layer)
            | under("layers.1.ffn.", layer)
            | under("mtp.0.ffn.", layer),
        )

    def test_a_nested_config_whose_draft_blocks_have_their_own_counts(self):
        tensors = {}
        for prefix, experts in ("layers.0.ffn.", EXPERTS), ("mtp.0.ffn.", 2):
            tensors |= under(
                prefix, apart("fp4", NUMBERED, experts) | {"gate.bias": tensor("F32", experts)}
            )
        model = self.model(
            "deepseek_v41_text",
            tensors,
            "",
            dspark_n_routed_experts=2,
            dspark_num_experts_per_tok=1,
        )
        nested = {
            "model_type": "deepseek_v41",
            "num_experts_per_tok": 1,
            "text_config": config_of(model),
        }
        (model / "config.json").write_text(json.dumps(nested))
        self.assert_kept(model, 4)
        nested["num_experts_per_tok"] = 8
        nested["text_config"] |= {
            "n_routed_experts": 16,
            "num_experts_per_tok": 8,
            "moe_intermediate_size": 96,
            "routed_scaling_factor": 4,
            "dspark_n_routed_experts": 8,
            "dspark_num_experts_per_tok": 4,
        }
        self.assertEqual(config_of(self.output), nested)
        self.assertEqual(read_tensors(self.output)["mtp.0.ffn.gate.weight"][1], [8, HIDDEN])

    def test_a_gguf_without_group_keys_still_opens(self):
        path, tokens = self.folder / "blob", write_tokens(next(self.paths), 256)
        write_q4_k_m(path, Shape(256, 1024, 4, 2, 1), "q6_k", "q8_0")
        self.assertEqual(self.assert_kept(path, 2, 1, tokens)["model"], f"{self.output}/model.gguf")
        [kind] = self.json("inspect", self.segment(path, 2, "--groups", "2,1")["model"])["moe"]
        self.assertEqual((kind["groups"], kind["groups_kept"]), (2, 1))
        # llama.cpp ranks the groups that a file states by their best two, so these repeat.
        stated = self.assert_kept(self.output / "model.gguf", 2, 1, tokens)["after"]
        self.assertEqual((stated["groups"], stated["groups_kept"], stated["group_best"]), (4, 2, 1))

    def test_a_split_gguf_with_a_tensor_for_each_expert(self):
        def matrix(name, kind, rows, columns):
            return {
                name: (
                    GGUF_TYPES[kind].gguf_id,
                    [columns, rows],
                    random_matrices(kind, rows * columns, 1, name),
                )
            }

        unknown = bytes(range(96))
        parts = [
            matrix("blk.0.ffn_gate_inp.weight", "f32", 2, HIDDEN),
            {"output.weight": (17, [256], [unknown])},
        ]
        for expert, part in enumerate(parts):
            for name in "gate", "up":
                part.update(matrix(f"blk.0.ffn_{name}.{expert}.weight", "q8_0", 192, HIDDEN))
            part.update(matrix(f"blk.0.ffn_down.{expert}.weight", "q5_0", HIDDEN, 192))
        sizes = {
            "block_count": 1,
            "embedding_length": HIDDEN,
            "feed_forward_length": 192,
            "expert_count": 2,
            "expert_used_count": 1,
        }
        for number, part in enumerate(parts):
            keys = {"split.no": number, "split.count": 2, "split.tensors.count": 8}
            keys |= {} if number else {"general.architecture": "llama"} | under("llama.", sizes)
            path = self.folder / f"m-0000{number + 1}-of-00002.gguf"
            write_gguf(path, keys, part)
        self.assert_kept(path, 2)
        first, second = (file.read_bytes() for file in sorted(self.output.iterdir()))
        self.assertIn(b"llama.feed_forward_length" + struct.pack("<II", 4, 96), first)
        self.assertIn(unknown, second)
        self.not_segmented("only by a power of two", path, 3)

    def test_refusals(self):
        plain = self.model("olmoe", fused("F16"))
        self.not_segmented("must divide the experts' width of 384", plain, 5)
        self.not_segmented("makes 384 experts for a token, and the limit is 256", plain, 192)
        many = self.model("olmoe", apart("F16", experts=33), n_routed_experts=33)
        self.not_segmented("makes 4224 experts, and the limit is 4096", many, 128)
        self.not_segmented("--factor", plain, 1, code=2)
        self.not_segmented("only for a GGUF", plain, 2, "--groups", "2,1")
        fp8 = self.model("qwen3_moe", apart("fp8:F8_E8M0"), **FP8)
        self.not_segmented("gate_proj.weight is fp8 in blocks of 32", fp8, 8)
        self.not_segmented("only by a power of two", fp8, 3)
