"""Paths with spaces, and with letters that no single code page of Windows has."""

import os
import shutil
from unittest import mock

from files import read_rows
from program import CASES, ProgramTest, case_arguments


@mock.patch.dict(os.environ, LC_ALL="C.UTF-8")
class PathsTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.case = self.folder / "混合 专家 é 𠮷"
        shutil.copytree(CASES / "qwen2-moe", self.case)
        model, *layer = case_arguments("qwen2-moe")
        # A shell's completion leaves the separator at the end.
        model = f"{self.case / model.relative_to(CASES / 'qwen2-moe')}/"
        self.input = self.case / "case.safetensors"
        self.command = ["run", model, *layer, "--input", self.input, "--verify", "--output"]

    def test_a_result_is_written_and_replaced(self):
        output, taken = self.case / "结 果.safetensors", self.case / "结 果.safetensors.0.tmp"
        taken.write_text("another writer's")
        for _ in range(2):
            self.vkmoe(*self.command, output)
            self.assertEqual(len(read_rows(output)["output"]), len(read_rows(self.input)["output"]))
        self.assertEqual(list(self.case.glob("*.tmp")), [taken])
        self.assertEqual(taken.read_text(), "another writer's")

    def test_the_input_is_known_under_another_name(self):
        other = self.case / "别 名"
        os.link(self.input, other)
        self.refused(f"{other}, which is the input", *self.command, other)

    def test_messages_keep_letters_and_hide_controls(self):
        self.refused(str(self.case / "没有"), "inspect", self.case / "没有")
        self.refused("'专?[2J??家'", "专\x1b[2J\x9b家", code=2)
