"""Just enough of safetensors, GGUF and .npy to feed the program and read its results."""

import array
import json
import struct
from typing import NamedTuple

GGUF_ALIGNMENT = 32


class Tensor(NamedTuple):
    dtype: str
    shape: list
    values: list

    def rows(self):
        rows, width = self.shape
        return [self.values[row * width : (row + 1) * width] for row in range(rows)]


def read_tensors(path):
    """Those of a safetensors file, which must be F32 and I32."""
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    tensors = {}
    for name, entry in json.loads(data[8:start]).items():
        if name != "__metadata__":
            begin, end = (start + offset for offset in entry["data_offsets"])
            values = array.array(entry["dtype"][0].lower(), data[begin:end]).tolist()
            tensors[name] = Tensor(entry["dtype"], entry["shape"], values)
    return tensors


def read_rows(path):
    """Its matrices, each as a list of rows."""
    return {
        name: found.rows() for name, found in read_tensors(path).items() if len(found.shape) == 2
    }


def write_safetensors(path, tensors):
    """`tensors` maps names to (dtype, shape, bytes)."""
    header, offset = {}, 0
    for name, (dtype, shape, data) in tensors.items():
        end = offset + len(data)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [offset, end]}
        offset = end
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.writelines(data for _, _, data in tensors.values())


def write_npy(path, rows):
    shape = (len(rows), len(rows[0]))
    header = str({"descr": "<f4", "fortran_order": False, "shape": shape}).ljust(117) + "\n"
    values = array.array("f", (value for row in rows for value in row))
    path.write_bytes(b"\x93NUMPY\1\0" + struct.pack("<H", 118) + header.encode() + values.tobytes())


def _gguf_string(text):
    return struct.pack("<Q", len(text)) + text.encode()


def _gguf_value(value):
    if isinstance(value, str):
        return struct.pack("<I", 8) + _gguf_string(value)
    return struct.pack("<II", 4, value)


def write_gguf(path, keys, tensors):
    """`tensors` maps names to (type id, dimensions, pieces of bytes), all a multiple of 32 long."""
    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(keys))
    header += b"".join(_gguf_string(key) + _gguf_value(value) for key, value in keys.items())
    offset = 0
    for name, (type_id, dimensions, pieces) in tensors.items():
        rank = len(dimensions)
        header += _gguf_string(name) + struct.pack(
            f"<I{rank}QIQ", rank, *dimensions, type_id, offset
        )
        offset += sum(map(len, pieces))
    with path.open("wb") as file:
        file.write(header + bytes(-len(header) % GGUF_ALIGNMENT))
        for _, _, pieces in tensors.values():
            file.writelines(pieces)
