"""The shaders' width, and habits that only other vendors' drivers would punish."""

import re
import unittest
from pathlib import Path

SHADERS = Path(__file__).resolve().parents[2] / "shaders"


def uses(pattern):
    files = [path for path in SHADERS.rglob("*") if path.is_file()]
    return {path.name for path in files if re.search(pattern, path.read_text())}


class ShadersTest(unittest.TestCase):
    def test_lines_keep_to_100_columns(self):
        self.assertEqual(uses(r".{101}"), set())

    def test_workgroups_have_one_dimension(self):
        self.assertEqual(uses(r"local_size_x"), {"common.glsl"})
        self.assertEqual(uses(r"local_size_[yz]"), set())

    def test_a_local_id_is_never_taken_for_a_lane(self):
        self.assertEqual(uses(r"gl_LocalInvocation"), {"common.glsl"})

    def test_the_subgroup_size_is_the_pinned_one(self):
        self.assertEqual(uses(r"gl_SubgroupSize|gl_NumSubgroups"), set())
        self.assertIn("common.glsl", uses(r"SUBGROUP_SIZE"))
