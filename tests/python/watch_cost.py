"""Times what the hook spends on noticing changed weights: watch_cost.py EXPERTS TOP_K HIDDEN WIDTH

It is for one token and one bfloat16 layer, beside the time that stock transformers takes for the
same experts. No device is involved.
"""

import sys
import time
from unittest.mock import Mock, patch

import numpy as np
import torch
from transformers import MixtralConfig
from transformers.models.mixtral.modeling_mixtral import MixtralExperts

import vkmoe
import vkmoe.transformers


def report(name, call, routings):
    times = []
    for routing in routings:
        start = time.perf_counter()
        call(*routing)
        times.append(1e3 * (time.perf_counter() - start))
    print(f"{name:26}{times[0]:10.3f}{np.median(times[1:]):10.3f}{min(times):10.3f}")


@torch.inference_mode()
def main(experts, top_k, hidden, width):
    config = MixtralConfig(num_local_experts=experts, hidden_size=hidden, intermediate_size=width)
    config._experts_implementation = "eager"
    with torch.device("meta"):
        module = MixtralExperts(config).bfloat16()
    for tensor in module.to_empty(device="cpu").parameters():
        tensor.fill_(0.01)
    x, weights = torch.ones(1, hidden).bfloat16(), torch.ones(1, top_k).bfloat16()
    routings = [(x, torch.randperm(experts)[None, :top_k], weights) for _ in range(100)]
    size = sum(tensor.nbytes for tensor in module.parameters())
    print(f"{f'{size / 1e6:.1f} MB; ms':26}{'first':>10}{'median':>10}{'least':>10}")
    for stock in "eager", "grouped_mm":
        config._experts_implementation = stock
        report(f"stock, {stock}", module, routings)

    config._experts_implementation = "vkmoe"
    idle = Mock(description=Mock(experts=experts), experts=lambda x, *_: x)
    with patch.object(vkmoe.Layer, "from_arrays", return_value=idle):
        report("hook, by page tables", module, routings)
        vkmoe.transformers.release(module)
        with patch.object(vkmoe._native, "watch_pages", return_value=None):
            report("hook, by digests", module, routings)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
