"""Times one-token calls from Python against those from C: overhead.py CALL_LOOP CHECKPOINT LAYER

CALL_LOOP is build/tests/runtime/call-loop. The two take turns, so that both meet the same noise.
"""

import subprocess
import sys
import time

import numpy as np
import torch

import vkmoe


def time_calls(layer, x):
    times = []
    for _ in range(100):
        start = time.perf_counter_ns()
        layer(x)
        times.append(time.perf_counter_ns() - start)
    return times


def main(program, checkpoint, index):
    layer = vkmoe.Layer.from_checkpoint(checkpoint, int(index))
    x = torch.ones(1, 1, layer.description.hidden)
    inputs = {"numpy f32": x.numpy(), "torch f32": x, "torch bf16": x.bfloat16()}
    times = {name: [] for name in ["C", *inputs]}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([program, checkpoint, index], **pipes) as loop:
        for _ in range(100):
            loop.stdin.write(b".")
            times["C"] += map(int, loop.stdout.readline().split())
            for name, value in inputs.items():
                times[name] += time_calls(layer, value)
    print(f"{layer}\n{'us':12}{'median':>8}{'least':>8}{'no token':>10}")
    for name, found in times.items():
        alone = (
            f"{np.median(time_calls(layer, inputs[name][:0])) / 1e3:.1f}" if name in inputs else ""
        )
        print(f"{name:12}{np.median(found) / 1e3:8.1f}{min(found) / 1e3:8.1f}{alone:>10}")


if __name__ == "__main__":
    main(*sys.argv[1:])
