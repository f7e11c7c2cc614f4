"""What must hold of each embedded shader on drivers that the other tests do not reach."""

import os
import re
import shutil
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

from divergence import divergent_barriers

GLSLANG = Path(os.environ["VKMOE_GLSLANG"])
# The tools beside glslang know the extensions that it does.
TOOL_PATH = f"{GLSLANG.parent}{os.pathsep}{os.environ['PATH']}"
PLANTED = """#version 460
layout(local_size_x = 64) in;
layout(push_constant) uniform Push { uint count; };
shared uint word;
uint mine;
void find(out uint id) { id = gl_LocalInvocationID.x; }
void wait() { barrier(); }
void main() { find(mine); for (uint i = 0; i < count; i++) { wait(); %s; word = i; } }
"""


def run(tool, *arguments, given, name="shader.spv"):
    """Runs a tool on a file with the given bytes. Returns what it writes to OUT, or prints."""
    program = shutil.which(tool, path=TOOL_PATH)
    if not program:
        raise unittest.SkipTest(f"{tool} is not installed")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(given)
        done = subprocess.run(
            [program, *arguments, name], cwd=folder, capture_output=True, check=False
        )
        if done.returncode:
            raise AssertionError(f"{tool}: {(done.stdout + done.stderr).decode()[-600:]}")
        return Path(folder, "OUT").read_bytes() if "OUT" in arguments else done.stdout


def compiled(glsl):
    return run(GLSLANG.name, "--target-env", "vulkan1.2", "-o", "OUT", given=glsl, name="a.comp")


class Shaders(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.builds, folder = {}, Path(os.environ["VKMOE_SHADERS"])
        for line in (folder / "table.c").read_text().splitlines():
            if line.endswith('.inc"'):
                path = folder / line.split('"')[1]
                words = [int(word, 16) for word in re.findall(r"0x\w+", path.read_text())]
                spirv = struct.pack(f"<{len(words)}I", *words)
                cls.builds[path.stem] = spirv, run("spirv-dis", given=spirv).decode()
        assert "matvec_down_11" in cls.builds

    def test_they_are_valid(self):
        for name, (spirv, _) in self.builds.items():
            with self.subTest(name):
                run("spirv-val", "--target-env", "vulkan1.2", given=spirv)

    def test_all_threads_reach_each_barrier(self):
        found = {name: divergent_barriers(text) for name, (_, text) in self.builds.items()}
        self.assertEqual({name: faults for name, faults in found.items() if faults}, {})

    def test_planted_barriers_are_found(self):
        cases = {
            "if (mine > i) continue": True,
            "if (mine > i) return": True,
            "if (mine > i) barrier()": True,
            "if (mine > i) i++": True,
            "if (mine > i) word = mine": False,
            "if (i == 3) continue": False,
        }
        for statement, is_fault in cases.items():
            with self.subTest(statement):
                text = run("spirv-dis", given=compiled((PLANTED % statement).encode())).decode()
                self.assertEqual(bool(divergent_barriers(text)), is_fault)

    def test_they_translate_to_metal(self):
        """As MoltenVK does, which has no matrices and no dot products. SPIRV-Cross turns a cast of
        an element's pointer into a cast of the element, without a word."""
        for name, (spirv, text) in self.builds.items():
            if "CooperativeMatrix" not in text and "DotProduct" not in text:
                with self.subTest(name):
                    run("spirv-cross", "--msl", "--msl-version", "30000", given=spirv)
                    elements = set(re.findall(r"(%\S+) = OpAccessChain", text))
                    self.assertFalse(elements & set(re.findall(r"OpBitcast \S+ (%\S+)", text)))
