"""A layer of DeepSeek-V2-Lite's full size, from files on disk. Needs 1.2 GB in the temp folder."""

from models import V2_LITE, write_folder, write_q4_k_m
from program import ProgramTest


class FullSizeTest(ProgramTest):
    def verify(self, model):
        for tokens in 1, 24:
            verdict = self.json("run", model, "--layer", 1, "--tokens", tokens, "--verify")[
                "verify"
            ]
            self.assertTrue(verdict["passed"])
            self.assertTrue(0 < verdict["error"] <= 5e-3)

    def verify_q4_k_m(self, routed_down, shared_down):
        path = self.folder / "layer.gguf"
        write_q4_k_m(path, V2_LITE, routed_down, shared_down)
        self.verify(path)

    def test_bf16(self):
        write_folder(self.folder, V2_LITE)
        self.verify(self.folder)

    def test_q4_k_m_middle_layer(self):
        self.verify_q4_k_m("q5_0", "q4_k")

    def test_q4_k_m_outer_layer(self):
        self.verify_q4_k_m("q8_0", "q6_k")
