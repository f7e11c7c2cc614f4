"""Help, and the refusal of wrong usage before any file or device is touched."""

from program import ProgramTest

RUN = ["run", "missing", "--layer", "1"]
BENCH = ["bench", "--shape", "tiny"]
GENERATE = ["generate", "missing", "--ids", "1"]
WHOLE = ["bench", "missing", "--whole"]
MISUSES = [
    ("Usage:", []),
    ("'frob' is not a command", ["frob"]),
    ("no option '--frob'", ["devices", "--frob"]),
    ("no option '-x'", ["devices", "--json", "-x"]),
    ("no option '--verify'", ["inspect", "missing", "--verify"]),
    ("unexpected argument 'extra'", ["devices", "extra"]),
    ("unexpected argument 'two'", ["inspect", "one", "--", "two"]),
    ("needs a MODEL", ["inspect"]),
    ("needs --layer", ["run", "missing", "--tokens", "1"]),
    ("either --input", RUN),
    ("either --input", [*RUN, "--tokens", "1", "--input", "x"]),
    ("--seed goes with --tokens", [*RUN, "--input", "x", "--seed", "1"]),
    ("--layer is given twice", [*RUN, "--layer", "2"]),
    ("--tokens needs a value", [*RUN, "--tokens"]),
    ("--output needs a value", [*RUN, "--tokens", "1", "--output", ""]),
    ("not one of matrix, int8-dot, float16, subgroups", ["devices", "--disable", "matrix,warp"]),
    ("at most one of", [*BENCH, "--suite"]),
    ("at most one of", [*BENCH, "missing"]),
    ("takes no --type", ["bench", "--suite", "--type", "f16"]),
    ("need a MODEL", [*BENCH, "--layer", "1"]),
    ("'v5' is not one of tiny", ["bench", "--shape", "v3,v5"]),
    ("'q9' is not one of f32", [*BENCH, "--type", "q9"]),
    ("'0' is not a whole number from 1", [*BENCH, "--tokens", "1,0"]),
    ("'' is not a whole number", [*BENCH, "--tokens", "1,"]),
    ("at most 256 items", [*BENCH, "--tokens", "1-257"]),
    ("'3' is not a whole number from 8", [*BENCH, "--tokens", "8-3"]),
    ("'1' is not a whole number from 2", [*BENCH, "--tokens", "1-8*1"]),
    ("'' is not a whole number", [*BENCH, "--tokens", "1-"]),
    ("'-1' is not a whole number", [*BENCH, "--tokens=-1"]),
    ("takes no --type", ["bench", "--type", "f16"]),
    ("--custom takes HIDDEN", ["bench", "--custom", "64,64,8"]),
    ("--custom: ", ["bench", "--custom", "64,64,8,9"]),
    ("--skew: '0.5' is not a number from 1", [*BENCH, "--skew", "0.5"]),
    ("--skew: 'nan' is not a number from 1", [*BENCH, "--skew", "nan"]),
    ("'xml' is not one of table", [*BENCH, "--format", "xml"]),
    ("different formats", [*BENCH, "--format", "csv", "--json"]),
    ("either --ids", ["generate", "missing"]),
    ("either --ids", ["perplexity", "missing", "--ids", "1", "--input", "x"]),
    ("--ids: line 1, column 3: '-2' is not an id", ["generate", "missing", "--ids", "1,-2"]),
    ("--stop: line 1, column 1: 'eos' is not an id", [*GENERATE, "--stop", "eos"]),
    ("--top-p: '0' is not a number from", [*GENERATE, "--top-p", "0"]),
    ("--context: '0' is not a whole number from 1", [*GENERATE, "--context", "0"]),
    ("goes with --repeat-penalty", [*GENERATE, "--repeat-window", "8"]),
    ("must not end in .npy", [*GENERATE, "--logits", "x.npy"]),
    ("--devices goes with", ["perplexity", "missing", "--ids", "1", "--devices", "2"]),
    ("--whole needs a MODEL", ["bench", "--whole"]),
    ("--depth goes with --whole", [*BENCH, "--depth", "8"]),
    ("--step-tokens goes with --whole", [*BENCH, "--step-tokens", "8"]),
    ("--tokens is for layers", [*WHOLE, "--tokens", "8"]),
    ("--sequences: '0' is not", [*WHOLE, "--sequences", "0"]),
    ("both 0", [*WHOLE, "--prompt", "0", "--decode", "0"]),
]


class UsageTest(ProgramTest):
    def test_version(self):
        self.assertRegex(self.vkmoe("--version").stdout, r"^vkmoe \d+\.\d+\.\d+\n$")

    def test_every_command_has_help_with_an_example(self):
        overview = self.vkmoe("--help").stdout
        for command in "devices", "inspect", "generate", "perplexity", "run", "bench", "selftest":
            self.assertIn(f"\n  {command} ", overview)
            text = self.vkmoe(command, "--help").stdout
            self.assertIn(f"Example:\n  vkmoe {command} ", text)
            self.assertIn("--json", text)

    def test_misuse(self):
        for words, arguments in MISUSES:
            with self.subTest(arguments):
                self.refused(words, *arguments, code=2)

    def test_numbers_are_strict(self):
        for text in "-1", "+1", " 1", "1 ", "1.5", "1e3", "0x10", "4294967297", "9" * 30:
            self.refused("is not a whole number", *RUN, "--tokens", text, code=2)

    def test_groups_are_a_pair_or_none(self):
        for text in "8", "4,8", "8,4,2", "0,0", "all":
            self.refused("--groups", "inspect", "missing", "--groups", text, code=2)

    def test_control_characters_are_not_echoed(self):
        self.refused("'?[2J?'", "\x1b[2J\a", code=2)
        self.refused("?[2J", "inspect", self.folder / "\x1b[2J")
