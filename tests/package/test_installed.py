"""Hosts of an installed tree that has been moved, through CMake and through pkg-config."""

import os
import shlex

from package import (
    BUILD,
    CC,
    CORE,
    LIBRARIES,
    LOADER,
    MAJOR,
    SOURCE,
    VERSION,
    VULKAN_INCLUDE,
    PackageTest,
    run,
)


class InstalledTest(PackageTest):
    def setUp(self):
        super().setUp()
        self.install()

    def test_the_tree_stands_alone(self):
        self.assertEqual(run(self.prefix / "bin/vkmoe", "--version"), f"vkmoe {VERSION}\n")
        licence = self.prefix / "share/doc/vkmoe/LICENSE"
        self.assertEqual(licence.read_text(), (SOURCE / "LICENSE").read_text())
        for path in *self.lib.rglob("*.cmake"), *self.lib.rglob("*.pc"):
            for place in SOURCE, BUILD, self.folder:
                self.assertNotIn(f"{place}/", path.read_text(), path)

    def test_cmake_hosts(self):
        json_c = {"json-c_DIR": os.environ["JSON_C_DIR"]}
        self.configure(LIBRARIES, CMAKE_PREFIX_PATH=self.prefix, **json_c)
        self.build_and_check_hosts(LIBRARIES)

    def test_only_the_full_static_library_needs_json_c(self):
        hidden = {"CMAKE_DISABLE_FIND_PACKAGE_json-c": "ON"}
        self.configure(["vkmoe", *CORE], CMAKE_PREFIX_PATH=self.prefix, HOSTS="c-loader", **hidden)
        with self.assertRaisesRegex(AssertionError, "json-c::json-c"):
            self.configure(["vkmoe-static"])

    def test_a_version_serves_its_major_version(self):
        self.configure([], CMAKE_PREFIX_PATH=self.prefix, HOSTS="", WANTED_VERSION=f"{MAJOR}.0")
        for newer in f"{MAJOR}.999", MAJOR + 1:
            with self.assertRaisesRegex(AssertionError, "compatible"):
                self.configure([], WANTED_VERSION=newer)

    def check_pkg_config(self, library, *options):
        folders = [str(self.lib / "pkgconfig"), os.environ.get("PKG_CONFIG_PATH", "")]
        environment = {**os.environ, "PKG_CONFIG_PATH": os.pathsep.join(folders)}
        name, program = library.removesuffix("-static"), self.folder / library
        flags = shlex.split(
            run("pkg-config", "--cflags", "--libs", *options, name, env=environment)
        )
        flags += ["-DCORE_ONLY"] if library in CORE else []
        flags += ["-isystem", VULKAN_INCLUDE, LOADER, f"-Wl,-rpath,{self.lib}"]
        run(CC, self.host / "host.c", "-o", program, *flags)
        self.check_host(program, library)

    def test_pkg_config_hosts(self):
        for name in "vkmoe", "vkmoe-core":
            self.check_pkg_config(name)
            (self.lib / f"lib{name}.so").unlink()  # which the linker would prefer
            self.check_pkg_config(f"{name}-static", "--static")
