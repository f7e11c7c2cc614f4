"""Every file that the program writes appears whole, or the old one stays."""

import json
import os
import resource
import signal
import stat
import subprocess
from unittest import mock

from documents import document
from models import SMALL, write_folder
from program import ProgramTest

PAGE = "<!DOCTYPE html>old"


class WrittenTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.model, self.outputs = self.folder / "model", self.folder / "outputs"
        self.model.mkdir()
        self.outputs.mkdir()
        write_folder(self.model, SMALL)
        results = self.folder / "bench.json"
        results.write_text(json.dumps(document()))
        self.output = self.outputs / "old"
        self.output.write_text(PAGE)
        self.compare = ["compare", results, "--html", self.output]
        self.layer = [self.model, "--layer", 1, "--tokens", 2]
        self.segment = ["segment", self.model, "--factor", 2, "--output", self.outputs / "cut"]

    def start(self, arguments, prepare=None, **variables):
        return subprocess.run(
            [os.environ["VKMOE_PROGRAM"], *map(str, arguments)],
            env=os.environ | {"VKMOE_CACHE": ""} | variables,
            preexec_fn=prepare,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )

    def assert_untouched(self):
        self.assertEqual(os.listdir(self.outputs), ["old"])
        self.assertEqual(self.output.read_text(), PAGE)

    def interrupt(self, arguments, number, handling=signal.SIG_DFL):
        def prepare():
            signal.signal(number, handling)

        return self.start(arguments, prepare, VKMOE_TEST_SIGNAL=str(int(number))).returncode

    def test_a_signal_leaves_nothing(self):
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            for arguments in self.compare, self.segment:
                with self.subTest(signal=number, command=arguments[0]):
                    self.assertEqual(self.interrupt(arguments, number), -number)
                    self.assert_untouched()

    def test_ctrl_c_with_a_driver_loaded(self):
        arguments = ["run", *self.layer, "--output", self.output]
        self.assertEqual(self.interrupt(arguments, signal.SIGINT), -signal.SIGINT)
        self.assert_untouched()

    def test_nohup_is_respected(self):
        self.assertEqual(self.interrupt(self.compare, signal.SIGHUP, signal.SIG_IGN), 0)
        self.assertTrue(self.output.read_text("utf-8").endswith("</html>\n"))

    def test_no_room_leaves_nothing(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

        for arguments in self.compare, self.segment:
            with self.subTest(arguments[0]):
                done = self.start(arguments, limit)
                self.assertEqual(done.returncode, 1)
                self.assertIn("cannot write it: File too large", done.stderr)
                self.assert_untouched()

    def test_a_model_that_shrinks_is_reported(self):
        for arguments in ["run", *self.layer, "--output", self.output], self.segment:
            write_folder(self.model, SMALL)
            weights = str(self.model / "model.safetensors")
            with (
                self.subTest(arguments[0]),
                mock.patch.dict(os.environ, VKMOE_TEST_SHORTEN=weights),
            ):
                self.refused(f"{weights}: the file was cut short", *arguments)
                self.assert_untouched()

    def test_permissions_are_kept(self):
        self.addCleanup(os.umask, os.umask(0o022))
        for mode in 0o600, 0o666:
            self.output.chmod(mode)
            self.vkmoe(*self.compare)
            self.assertEqual(stat.S_IMODE(self.output.stat().st_mode), mode)
        self.output.unlink()
        self.vkmoe(*self.compare)
        self.assertEqual(stat.S_IMODE(self.output.stat().st_mode), 0o644)

    def test_links_are_written_through(self):
        first, second = self.folder / "first", self.outputs / "second"
        first.symlink_to("outputs/second")
        second.symlink_to("old")
        for _ in "a file", "no file":
            self.vkmoe(*self.compare[:-1], first)
            self.assertTrue(first.is_symlink() and second.is_symlink())
            self.assertTrue(self.output.read_text("utf-8").endswith("</html>\n"))
            self.output.unlink()
        self.output.symlink_to(first)
        self.refused("levels of symbolic links", *self.compare)

    def test_segmenting_copies_no_file_from_elsewhere(self):
        """The model is laid out as in the hub's cache."""
        blobs = self.model.rename(self.folder / "blobs")
        (blobs / "tokenizer.json").write_text("{}")
        self.model.mkdir()
        for blob in blobs.iterdir():
            (self.model / blob.name).symlink_to(f"../blobs/{blob.name}")
        (self.model / "notes.txt").symlink_to(self.output)
        self.assertRegex(self.json(*self.segment)["notes"][0], "links out of.*notes.txt")
        self.assertEqual(sorted(os.listdir(self.outputs / "cut")), sorted(os.listdir(blobs)))
