"""The shape of the source: no rings among files, and programs that use only the public API.

A header and the C file of the same name are one unit. A unit depends on those that it includes, and
on those that define the functions that it names.
"""

import graphlib
import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ("tools", "python", "examples")
# It compiles each kernel for GPUs that are not there, so it needs the library's kernel choice.
INSIDER = "tools/cross/"

INCLUDE = re.compile(r'^\s*#\s*include\s+["<](.+?)[">]', re.MULTILINE)
NOT_CODE = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL)
# clang-format starts a definition in the first column, and ends its parameters with a brace.
DEFINITION = re.compile(r"^(?!static)(?:\w[\w *]*[ *])?(\w+)\([^;{}]*\) \{", re.MULTILINE)


def read_sources(*folders):
    return {
        path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
        for folder in folders
        for path in sorted((ROOT / folder).rglob("*"))
        if path.suffix in (".c", ".h", ".glsl", ".comp")
    }


def includes(sources, name):
    """The files among `sources` that one of them includes."""
    here = Path(name).parent
    for target in INCLUDE.findall(sources[name]):
        places = [here, *here.parents, Path("include"), Path("src"), Path("shaders")]
        found = ((ROOT / place / target).resolve() for place in places)
        names = (path.relative_to(ROOT).as_posix() for path in found if path.is_relative_to(ROOT))
        yield from [other for other in names if other in sources][:1]


def unit(name):
    return re.sub(r"\.[ch]$", "", name)


def dependencies(sources):
    code = {name: NOT_CODE.sub("", text) for name, text in sources.items() if name.endswith(".c")}
    definers = {}
    for name, text in code.items():
        for function in set(DEFINITION.findall(text)) - {"main"}:
            definers.setdefault(function, []).append(name)
    graph = {unit(name): set() for name in sources}
    for name in sources:
        used = list(includes(sources, name))
        text = code.get(name, "")
        own = set(re.findall(r"^static [^(=;]*?(\w+)\(", text, re.MULTILINE))
        # A function is called, or given as an argument or in a table. Only the library's have a
        # prefix that tells them from variables.
        for word in set(re.findall(r"(?<![.>\w])(vkmoe_\w+|\w+(?=\())", text)) - own:
            places = definers.get(word, [])
            program = "/".join(name.split("/")[:2])
            used += [other for other in places if other.startswith(("src/", program + "/"))]
        graph[unit(name)] |= {unit(other) for other in used} - {unit(name)}
    return graph


def rings(graph):
    """Rings, each as its units in order, until none is left once their last steps are cut."""
    found = []
    while True:
        try:
            graphlib.TopologicalSorter({name: sorted(graph[name]) for name in graph}).prepare()
            return found
        except graphlib.CycleError as error:
            ring = error.args[1][::-1]
            found.append(" -> ".join(ring))
            graph[ring[-2]].remove(ring[-1])


class StructureTest(unittest.TestCase):
    maxDiff = None
    sources = read_sources("include", "src", "shaders", *PROGRAMS)

    def test_no_files_form_a_ring(self):
        self.assertEqual(rings(dependencies(self.sources)), [])

    def test_rings_of_includes_and_of_calls_are_found(self):
        by_includes = {"src/a.c": '#include "b.h"', "src/a.h": "", "src/b.h": '#include "a.h"'}
        by_calls = {"src/a.c": "void a(void) { b(); }", "src/b.c": "int *b(int x) { a(); }"}
        for sources in (by_includes, by_calls):
            self.assertEqual(len(rings(dependencies(sources))), 1)

    def test_programs_include_only_public_headers_and_util(self):
        inside = [
            f"{name} includes {other}"
            for name in self.sources
            if name.startswith(PROGRAMS) and not name.startswith(INSIDER)
            for other in includes(self.sources, name)
            if other.startswith(("src/", "shaders/")) and not other.startswith("src/util/")
        ]
        self.assertEqual(inside, [])
