"""Files as users save them give the clean result, or a message that names the cause."""

import json
import os
import struct
from unittest import mock

from documents import cell, document
from files import read_rows, write_safetensors
from models import SMALL, write_folder
from program import ProgramTest

TOKENS = 3
ROWS = [[(token * 7 + i * 3) % 11 / 4 - 1 for i in range(SMALL.hidden)] for token in range(TOKENS)]
CODES = {"f2": "e", "f4": "f", "f8": "d", "i8": "q"}


def npy(rows, descr="<f4", fortran=False, version=1):
    shape = len(rows), len(rows[0])
    header = str({"descr": descr, "fortran_order": fortran, "shape": shape}).encode() + b"\n"
    length = struct.pack("<H" if version == 1 else "<I", len(header))
    values = [value for row in (zip(*rows) if fortran else rows) for value in row]
    data = struct.pack(f"{descr[0]}{len(values)}{CODES[descr[1:]]}", *values)
    return b"\x93NUMPY" + bytes([version, 0]) + length + header + data


class OrdinaryTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.model = self.folder / "我的 模型"
        self.model.mkdir()
        write_folder(self.model, SMALL)
        self.config, self.input = self.model / "config.json", self.folder / "输 入.npy"
        self.layer = [self.model, "--layer", 1, "--input", self.input]

    def test_configs(self):
        clean, keys = self.json("inspect", self.model), json.loads(self.config.read_text())
        text = json.dumps(keys, indent=2)
        reals = {key: float(value) for key, value in keys.items() if type(value) is int}
        for name, variant in {
            "byte-order mark": "\ufeff" + text,
            "CRLF": (text + "\n\n").replace("\n", "\r\n"),
            "null": json.dumps(keys | dict.fromkeys(["n_group", "quantization_config", "dtype"])),
            "Infinity": json.dumps(keys | {"time_step_limit": [float("-inf"), float("inf")]}),
            "2.0": json.dumps(keys | reals),
            "nested": json.dumps({"model_type": "vl", "hidden_size": 7, "text_config": keys}),
        }.items():
            with self.subTest(name):
                self.config.write_bytes(variant.encode())
                self.assertEqual(self.json("inspect", self.model), clean)
        for words, content in (
            ("it is UTF-16", text.encode("utf-16")),
            ("it is UTF-16", text.encode("utf-16-be")),
            ("hidden_size is 64.5", json.dumps(keys | {"hidden_size": 64.5}).encode()),
            ("hidden_size is Infinity", json.dumps(keys | {"hidden_size": 1e999}).encode()),
            ("hidden_size is null", json.dumps(keys | {"hidden_size": None}).encode()),
        ):
            self.config.write_bytes(content)
            self.refused(f"config.json: {words}", "inspect", self.model)

    def test_tokens(self):
        def result(content):
            self.input.write_bytes(content)
            self.vkmoe("run", *self.layer, "--output", self.folder / "结 果")
            return read_rows(self.folder / "结 果")

        clean = result(npy(ROWS))
        self.assertEqual(result(npy(ROWS, "<f8", fortran=True, version=2)), clean)
        self.assertEqual(result(npy(ROWS, "<f2", version=3)), clean)
        for content in npy(ROWS, ">f4"), npy([[1] * SMALL.hidden], "<i8"):
            self.input.write_bytes(content)
            self.refused('convert it with astype("<f4")', "run", *self.layer)

    def test_results_with_points_and_without_a_locale(self):
        path = self.folder / "结 果.json"
        path.write_text(json.dumps(document(cell(32.0), format_version=1.0)))
        with mock.patch.dict(os.environ, LC_ALL="C"):
            found = self.json("compare", path, path)
        self.assertEqual((found["cells"][0]["tokens"], found["runs"][0]["file"]), (32, str(path)))

    def test_biases(self):
        self.input.write_bytes(npy(ROWS))
        path, bias = self.folder / "偏 置", [0] * (SMALL.experts - 2) + [8, 8]
        command = ["balance", *self.layer, "--steps", 0, "--bias", path]
        data = struct.pack(f"<{SMALL.experts}f", *bias)
        write_safetensors(path, {"selection_bias": ("F32", [SMALL.experts], data)})
        clean = self.json(*command)
        self.assertIn(json.dumps([0] * (SMALL.experts - 2) + [TOKENS] * 2), json.dumps(clean))
        path.write_bytes(npy([bias], "<f8"))
        self.assertEqual(self.json(*command), clean)
        path.write_bytes(npy([bias[1:]]))
        self.refused("the layer's experts", *command)
        path.write_text(",".join(map(str, bias)))
        self.refused("not a safetensors file", *command)
