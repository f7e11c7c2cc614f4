"""What the installed headers and libraries show to a host."""

import os
import re

from package import CC, MAJOR, SOURCE, VULKAN_INCLUDE, PackageTest, run

CXX = os.environ.get("CXX", "c++")


def symbols(library, *options):
    listing = run("nm", "--extern-only", "--portability", *options, library)
    return {line.split()[0] for line in listing.splitlines() if not line.endswith(":") and line}


def declared(headers):
    text = "".join(header.read_text() for header in headers)
    return set(re.findall(r"^VKMOE_API\b[^(]*?(\w+)\(", text, re.MULTILINE))


class InterfaceTest(PackageTest):
    def setUp(self):
        super().setUp()
        self.install()
        self.headers = sorted((self.prefix / "include/vkmoe").iterdir())

    def test_every_header_compiles_alone(self):
        public = sorted(path.name for path in (SOURCE / "include/vkmoe").iterdir())
        public.remove("mpi.h")  # which is installed with its own component
        self.assertEqual([header.name for header in self.headers], public)
        flags = ["-fsyntax-only", "-Wall", "-Wextra", "-pedantic", "-Werror"]
        flags += [f"-I{self.prefix}/include", "-isystem", VULKAN_INCLUDE]
        # A header of macros alone is an empty unit, which ISO C forbids. matrix.h includes it.
        units = [header for header in self.headers if header.name != "tables.h"]
        for language in [CC, "-xc", "-std=c11"], [CXX, "-xc++", "-std=c++11"]:
            for prototypes in "-DVK_NO_PROTOTYPES", "-UVK_NO_PROTOTYPES":
                run(*language, *flags, prototypes, *units)

    def test_static_libraries_keep_to_their_prefix(self):
        for name in "libvkmoe.a", "libvkmoe-core.a":
            defined = symbols(self.lib / name, "--defined-only")
            self.assertIn("vkmoe_version", defined)
            self.assertEqual({s for s in defined if not s.startswith("vkmoe_")}, set(), name)

    def test_shared_libraries_export_the_api(self):
        beyond_core = {"checkpoint.h", "measure.h", "runtime.h", "segment.h", "tokens.h"}
        beyond_core |= {"lab.h", "layer_balance.h", "placement.h", "runtime_model.h", "storage.h"}
        core = [header for header in self.headers if header.name not in beyond_core]
        for name, headers in ("libvkmoe.so", self.headers), ("libvkmoe-core.so", core):
            exported = symbols(self.lib / name, "--dynamic", "--defined-only")
            self.assertEqual(exported, declared(headers), name)
            self.assertIn(f"soname: [{name}.{MAJOR}]", run("readelf", "-d", self.lib / name))

    def test_the_core_needs_only_the_c_library(self):
        core = self.lib / "libvkmoe-core.so"
        needed = re.findall(r"\(NEEDED\).*\[(\w+)", run("readelf", "-d", core))
        self.assertEqual(set(needed), {"libc", "libm"})
        # Nor does it leave a symbol for the host to bring.
        run(
            CC,
            "-xc",
            "-",
            "-xnone",
            "-Wl,--no-as-needed",
            core,
            "-o",
            self.folder / "empty",
            input="int main(void) { return 0; }",
        )
