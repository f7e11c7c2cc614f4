"""Installs vkmoe and builds hosts, in a temporary folder. CMakeLists.txt sets the environment."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
SOURCE, BUILD = HERE.parents[1], Path(os.environ["PROJECT_BINARY_DIR"])
CMAKE, CC = os.environ["CMAKE_COMMAND"], os.environ["CMAKE_C_COMPILER"]
VERSION, BUILD_TYPE = os.environ["PROJECT_VERSION"], os.environ["BUILD_TYPE"]
MAJOR = int(VERSION.split(".")[0])
VULKAN_INCLUDE, LOADER = os.environ["VKMOE_VULKAN_INCLUDE"], os.environ["VKMOE_VULKAN_LOADER"]
CORE = ["vkmoe-core", "vkmoe-core-static"]
LIBRARIES = ["vkmoe", "vkmoe-static", *CORE]


def run(*command, **options):
    """The output of a command that must succeed."""
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=False, **options
    )
    if done.returncode:
        raise AssertionError(f"{done.args} gave {done.returncode}\n{done.stdout}{done.stderr}")
    return done.stdout


class PackageTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.host = Path(shutil.copytree(HERE / "host", self.folder / "host"))
        self.host_build = self.folder / "host-build"

    def install(self):
        """Installs the build, and then moves it. Sets `prefix` and `lib`."""
        first, self.prefix = self.folder / "first", self.folder / "moved here"
        run(CMAKE, "--install", BUILD, "--config", BUILD_TYPE, "--prefix", first)
        first.rename(self.prefix)
        self.lib = next(self.prefix.rglob("libvkmoe.a")).parent

    def configure(self, libraries, **variables):
        variables = {
            "CMAKE_C_COMPILER": CC,
            "LIBRARIES": ";".join(libraries),
            "VOLK_DIR": os.environ["VKMOE_VOLK_DIR"],
            "VULKAN_INCLUDE": VULKAN_INCLUDE,
            "VULKAN_LOADER": LOADER,
            **variables,
        }
        options = [f"-D{name}={value}" for name, value in variables.items()]
        run(CMAKE, "-S", self.host, "-B", self.host_build, *options)

    def check_host(self, program, library):
        ways = ["core"] if library in CORE else ["runtime", "core"]
        self.assertEqual(run(program).splitlines(), [f"{way}: verified" for way in ways])
        shared = f"[lib{library.removesuffix('-static')}.so.{MAJOR}]"
        self.assertEqual(shared in run("readelf", "-d", program), "static" not in library)

    def build_and_check_hosts(self, libraries):
        run(CMAKE, "--build", self.host_build)
        for library in libraries:
            for host in "c-loader", "cpp-volk":
                with self.subTest(host=host, library=library):
                    self.check_host(self.host_build / f"host-{host}-{library}", library)
