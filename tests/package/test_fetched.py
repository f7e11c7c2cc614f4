"""Hosts that build vkmoe themselves, through FetchContent and so through add_subdirectory."""

import json
import os
import re

from package import CMAKE, CORE, LIBRARIES, SOURCE, PackageTest, run

NEEDED = ["CMakeLists.txt", "LICENSE", "cmake", "include", "shaders", "src", "tools"]
TOOLCHAIN = ["VKMOE_GLSLANG", "VKMOE_VULKAN_INCLUDE", "VKMOE_MATRIX_KERNELS"]
# What vkmoe, FetchContent and git may add to a host's cache, apart from CMake's own bookkeeping.
OWN_VARIABLES = r"VKMOE_|vkmoe_|json-c_|FETCHCONTENT_|GIT_|CMAKE_NUMBER_OF_MAKEFILES"


class FetchedTest(PackageTest):
    def commit_working_tree(self):
        repository = self.folder / "repository"
        run("git", "init", "--initial-branch=main", repository)
        git = ["git", f"--git-dir={repository}/.git", f"--work-tree={SOURCE}"]
        run(*git, "add", *NEEDED, cwd=SOURCE)
        identity = ["-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
        run(*git, *identity, "commit", "--no-verify", "-m", "Take the working tree")
        return repository.as_uri()

    def cache(self):
        text = (self.host_build / "CMakeCache.txt").read_text()
        return dict(re.findall(r"^([\w-]+):\w+=(.*)$", text, re.MULTILINE))

    def cache_without_vkmoe(self):
        """The host's cache with an empty project in vkmoe's place."""
        empty = self.folder / "empty"
        empty.mkdir()
        (empty / "CMakeLists.txt").touch()
        self.configure([], VKMOE_URL="unused", FETCHCONTENT_SOURCE_DIR_VKMOE=empty)
        return self.cache()

    def check_nothing_leaks(self, before):
        changed = {name for name, _ in self.cache().items() - before.items()} - {"LIBRARIES"}
        self.assertEqual({name for name in changed if not re.match(OWN_VARIABLES, name)}, set())

        run(CMAKE, "--install", self.host_build, "--prefix", self.folder / "installed")
        self.assertFalse((self.folder / "installed").exists())
        for pattern in "CTestTestfile.cmake", "CPack*", "compile_commands.json", "vkmoe-program*":
            self.assertEqual(list(self.host_build.rglob(pattern)), [])

        self.configure(LIBRARIES, CMAKE_EXPORT_COMPILE_COMMANDS="ON")
        entries = json.loads((self.host_build / "compile_commands.json").read_text())
        commands = [entry["command"] for entry in entries if "host-c-loader" in entry["command"]]
        self.assertEqual(len(commands), len(LIBRARIES))
        allowed = {"-DCORE_ONLY", f"-I{self.host_build}/_deps/vkmoe-src/include"}
        allowed |= {"-isystem", "-o", "-c", *before["CMAKE_C_FLAGS"].split()}
        for command in commands:
            self.assertLessEqual({word for word in command.split() if word[0] == "-"}, allowed)

    def test_hosts(self):
        """In one test, so that the library is compiled once."""
        before = self.cache_without_vkmoe()
        self.configure(
            CORE,
            VKMOE_URL=self.commit_working_tree(),
            FETCHCONTENT_SOURCE_DIR_VKMOE="",
            VKMOE_CORE_ONLY="ON",
            **{name: os.environ[name] for name in TOOLCHAIN},
        )
        self.build_and_check_hosts(CORE)
        self.assertFalse({"VKMOE_VOLK_DIR", "json-c_DIR"} & self.cache().keys())

        found = {"VKMOE_VOLK_DIR": before["VOLK_DIR"], "json-c_DIR": os.environ["JSON_C_DIR"]}
        self.configure(LIBRARIES, VKMOE_CORE_ONLY="OFF", **found)
        self.build_and_check_hosts(["vkmoe", "vkmoe-static"])
        self.check_nothing_leaks(before)
