"""The rule, the lining up of cells and the exit code, on made-up samples."""

from documents import CompareTest, cell, document, verdicts

GATE = ["--fail-if-slower"]
RULE = [
    ("same", cell(), cell()),
    ("slower", cell(), cell(time=120)),
    ("faster", cell(time=120), cell()),
    ("slower", cell(spread=0.2), cell(time=120, spread=0.2)),
    ("same", cell(spread=0.001), cell(time=108, spread=0.001)),  # drift far beyond the spread
    ("too noisy", cell(spread=0.5), cell(time=120, spread=0.5)),
    ("too noisy", cell(time=120, spread=0.5), cell(spread=0.5)),
    ("too noisy", cell(spread=0.5), cell(spread=0.5)),  # could hide a slowdown
    ("slower", cell(spread=0.25, count=400), cell(time=120, spread=0.25, count=400)),
    (
        "too noisy",
        cell(spread=0.25, count=400, settled=False),
        cell(time=120, spread=0.25, count=400, settled=False),
    ),
    ("too noisy", cell(), cell(time=200, count=2)),
    ("too noisy", cell(), cell(time=200, samples_us=None)),
    ("same", cell(), cell(samples_us=[100] * 40 + [1e6])),
]


class VerdictTest(CompareTest):
    def test_rule(self):
        for index, (expected, first, second) in enumerate(RULE):
            with self.subTest(index):
                found = self.compare(
                    document(first), document(second), options=GATE, code=int(expected == "slower")
                )
                self.assertEqual(verdicts(found), [expected])

    def test_threshold(self):
        for percent, expected in (3, "slower"), (10, "same"):
            found = self.compare(
                document(), document(cell(time=106)), options=["--threshold", percent]
            )
            self.assertEqual(verdicts(found), [expected])

    def test_a_device_that_slowed_as_a_whole_is_noise(self):
        ceilings = {"read_gb_s": 10, "plain_tflop_s": 0.7}
        throttled = document(cell(time=130), cell(2, time=200), ceilings=ceilings)
        first = document(cell(), cell(2))
        found = self.compare(first, throttled)
        self.assertEqual(verdicts(found), ["too noisy", "slower"])
        self.assertIn("ceilings moved by 43%", found["notes"][0])
        for change in {"device": {"name": "Weaker"}}, {"disabled": ["float16"]}:
            self.assertEqual(verdicts(self.compare(first, throttled | change)), ["slower"] * 2)
        starved = throttled | {"disabled": ["float16"], "ceilings": {"read_gb_s": 7}}
        self.assertEqual(verdicts(self.compare(first, starved)), ["too noisy", "slower"])

    def test_cells_line_up_in_any_order(self):
        first = document(cell(32, 100), cell(1, 10), cell(1, 7, type="f16"), cell(4), cell(8))
        second = document(
            cell(1, 80),
            cell(2),
            cell(4, status="failed", note="wrong result"),
            cell(8, status="skipped"),
            cell(32, 50),
            skew=4,
            precision="fast",
        )
        found = self.compare(first, second, first)
        rows = [(row["type"], row["tokens"], row["runs"][1]["ratio"]) for row in found["cells"]]
        self.assertEqual(
            rows,
            [
                ("q4_0", 1, 8),
                ("q4_0", 2, None),
                ("q4_0", 4, None),
                ("q4_0", 8, None),
                ("q4_0", 32, 0.5),
                ("f16", 1, None),
            ],
        )
        self.assertEqual([run["geometric_mean"] for run in found["runs"]], [None, 2, 1])
        self.assertEqual(
            found["notes"],
            [
                "The skew differs: 1 in A, 4 in B.",
                "The precision differs: default in A, fast in B.",
                "tiny q4_0 at 2 tokens: absent in A; absent in C.",
                "tiny q4_0 at 4 tokens: failed in B (wrong result).",
                "tiny q4_0 at 8 tokens: skipped in B.",
                "tiny f16 at 1 token: absent in B.",
            ],
        )
        text = self.vkmoe("compare", *self.save(first, second)).stdout
        self.assertRegex(text, r"\ntiny +q4_0 +1 +10.0 +80.0 +8.00 slower\n")
        self.assertIn("B takes 2.00 times as long as A (geometric mean): 1 faster, 1 slower", text)
        self.assertIn("failed in B (wrong result)", text)

    def test_a_run_gains_nothing_by_skipping_cells(self):
        base = document(cell(1), cell(2), cell(4))
        whole = document(cell(1, 150), cell(2, 150), cell(4, 400))
        partial = document(cell(1, 150), cell(2, 150), cell(4, status="skipped"))
        found = self.compare(base, whole, partial)
        self.assertEqual([run["geometric_mean"] for run in found["runs"]], [None, 1.5, 1.5])
        self.assertEqual((found["common_cells"], verdicts(found)), (2, 3 * ["slower"]))
        page = self.folder / "page.html"
        text = self.vkmoe("compare", *self.save(base, whole, partial), "--html", page).stdout
        for shown in text, page.read_text(encoding="utf-8"):
            words = "1.50 times as long as A (geometric mean of the 2 cells that every run timed)"
            self.assertEqual(shown.count(words), 2)
        apart = self.save(base, document(cell(1)), document(cell(2)))
        self.assertIn("B has no mean", self.vkmoe("compare", *apart, "--fail-if-slower").stdout)

    def test_repeated_cells_are_all_kept(self):
        found = self.compare(document(cell(), cell()), document(cell(), cell(time=150)))
        self.assertEqual(verdicts(found), ["same", "slower"])

    def test_the_gate_fails_on_failures_and_on_nothing_in_common(self):
        for second in document(cell(), cell(2, status="failed")), document(cell(2)):
            self.compare(document(), second)
            self.compare(document(), second, options=GATE, code=1)

    def test_labels(self):
        software = document(device={"name": "llvmpipe", "kind": "software"}, disabled=["matrix"])
        found = self.compare(document(), software, document(program="peer"))
        self.assertEqual(
            [run["label"] for run in found["runs"]],
            ["Made-up", "llvmpipe [software on the CPU], no matrix", "Made-up, peer"],
        )

    def test_usage(self):
        self.assertIn("Example:\n  vkmoe compare ", self.vkmoe("compare", "--help").stdout)
        self.refused("needs files", "compare", code=2)
        self.refused("needs two", "compare", *self.save(document()), code=2)
