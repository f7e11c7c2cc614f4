"""What a host that builds vkmoe gets from a glslang too old for the matrix kernels."""

import os

from package import CORE, SOURCE, VULKAN_INCLUDE, PackageTest

# A conda that makes its environment of this build's own toolchain.
CONDA = f"""while [ "$1" != -p ]; do shift; done
mkdir -p "$2/bin" && ln -s '{os.environ["VKMOE_GLSLANG"]}' "$2/bin/glslang"
ln -s '{VULKAN_INCLUDE}' "$2/include"
"""


class OldGlslangTest(PackageTest):
    def program(self, name, text):
        path = self.folder / name
        path.write_text(f"#!/bin/sh\n{text}")
        path.chmod(0o755)
        return path

    def has_matrix_kernels(self, conda, **variables):
        self.configure(
            CORE,
            HOSTS="c-loader",
            VKMOE_URL="unused",
            FETCHCONTENT_SOURCE_DIR_VKMOE=SOURCE,
            CMAKE_EXPORT_COMPILE_COMMANDS="ON",
            VKMOE_CORE_ONLY="ON",
            VKMOE_GLSLANG=self.program("glslang", "exit 1"),
            VKMOE_CONDA=conda and self.program("conda", conda),
            **variables,
        )
        return "MATRIX_KERNELS=1" in (self.host_build / "compile_commands.json").read_text()

    def test_it_stops_until_told_to_do_without(self):
        with self.assertRaisesRegex(AssertionError, "-DVKMOE_MATRIX_KERNELS=OFF"):
            self.has_matrix_kernels(conda=False)
        with self.assertRaisesRegex(AssertionError, "(?s)no channel.*-DVKMOE_MATRIX_KERNELS=OFF"):
            self.has_matrix_kernels("echo no channel; exit 1")
        self.assertFalse(self.has_matrix_kernels(CONDA, VKMOE_MATRIX_KERNELS="OFF"))
        self.assertEqual(list(self.host_build.rglob("conda")), [])

    def test_conda_gives_a_newer_one(self):
        if os.environ["VKMOE_MATRIX_KERNELS"] != "1":
            self.skipTest("needs a build with the matrix kernels")
        self.assertTrue(self.has_matrix_kernels(CONDA))
        with self.assertRaisesRegex(AssertionError, "-DVKMOE_MATRIX_KERNELS=OFF"):
            self.has_matrix_kernels(CONDA, FETCHCONTENT_FULLY_DISCONNECTED="ON")
