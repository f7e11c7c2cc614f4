"""The README and docs/ show real source, and their relative links lead somewhere."""

import re
import tempfile
import unittest
from pathlib import Path
from urllib.parse import unquote

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])

FENCE = r"^```.*\n((?:.*\n)*?)```$"
SOURCE = re.compile(rf"^<!-- source: (\S+) -->$(?:\n+{FENCE})?", re.MULTILINE)
LINK = re.compile(
    r"""\]\(([^)\s]+)(?: "[^"]*")?\)|\b(?:src|href)="([^"]+)"|^\[[^]]+\]: (\S+)""", re.MULTILINE
)


def read(path):
    return path.read_text(encoding="utf-8")


def prose(page):
    return re.sub(FENCE, "", read(page), flags=re.MULTILINE)


def stale_sources(page, root):
    """The marked paths, relative to `root`, that the block after the mark does not equal."""
    return [
        match[1]
        for match in SOURCE.finditer(read(page))
        if not (root / match[1]).is_file() or read(root / match[1]) != match[2]
    ]


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = unquote(link).partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or target.suffix != ".md" or anchor in anchors(target))


def broken_links(page):
    links = ["".join(groups) for groups in LINK.findall(re.sub(r"`[^`\n]*`", "", prose(page)))]
    return [link for link in links if not re.match(r"\w+:", link) and not resolves(page, link)]


class Docs(unittest.TestCase):
    def test_marked_blocks_equal_their_files(self):
        for page in PAGES:
            with self.subTest(page=page.name):
                self.assertEqual(stale_sources(page, ROOT), [])

    def test_relative_links_resolve(self):
        for page in PAGES:
            with self.subTest(page=page.name):
                self.assertEqual(broken_links(page), [])

    def test_faults_are_found(self):
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder)
            for name in "same", "stale", "bare":
                (root / name).write_text("a[0](x);\n")
            page = root / "page.md"
            page.write_text(
                "# The `top`\n"
                "<!-- source: same -->\n```c\na[0](x);\n```\n"
                "<!-- source: stale -->\n```c\na[1](x);\n```\n"
                "<!-- source: gone -->\n```c\n```\n"
                "<!-- source: bare -->\n"
                "[a](same) [b](#the-top) [c](https://example.org) [d](lost) [e](page.md#end)\n"
            )
            self.assertEqual(stale_sources(page, root), ["stale", "gone", "bare"])
            self.assertEqual(broken_links(page), ["lost", "page.md#end"])


if __name__ == "__main__":
    unittest.main()
