"""Loading a model with 2 GB of experts takes little host memory."""

import subprocess
import sys

import pytest
import torch
from families import make_config
from transformers import AutoModelForCausalLM

# The imports' own memory counts. lavapipe's device memory is host memory, and does not; the most
# of it that can be in use is taken off only as each layer begins to load.
LOADER = """
import re, sys, threading, time
import torch, vkmoe, vkmoe.transformers

device, on_device, peak, loading = vkmoe.Device(), 0, 0, True
from_checkpoint = vkmoe.Layer.from_checkpoint

def count(checkpoint, index, **options):
    global on_device
    if device.info.kind == "software":
        on_device += checkpoint.describe(index).device_bytes
    return from_checkpoint(checkpoint, index, **options)

def watch():
    global peak
    while loading:
        with open("/proc/self/status") as status:
            sizes = re.findall(r"Rss(?:Anon|Shmem):\\s+(\\d+)", status.read())
        peak = max(peak, 1024 * sum(map(int, sizes)) - on_device)
        time.sleep(0.002)

vkmoe.Layer.from_checkpoint = count
threading.Thread(target=watch, daemon=True).start()
start = time.perf_counter()
model = vkmoe.transformers.load(sys.argv[1], device=device)
seconds = time.perf_counter() - start
time.sleep(0.1)
loading = False
assert model(torch.tensor([[5]])).logits.isfinite().all()
print(peak, sum(weight.nbytes for weight in model.parameters()), seconds)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_peak_memory(tmp_path, device):
    config = make_config(
        "olmoe", hidden_size=1024, intermediate_size=1024, num_experts=40, num_hidden_layers=8
    )
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    for weight in model.to_empty(device="cpu").state_dict().values():
        weight.fill_(0.01)
    assert sum(w.nbytes for name, w in model.named_parameters() if "experts" in name) > 2e9
    model.save_pretrained(tmp_path, save_original_format=False)
    del model
    output = subprocess.check_output([sys.executable, "-c", LOADER, tmp_path], text=True)
    (tmp_path / "model.safetensors").unlink()
    peak, others, seconds = map(float, output.split())
    print(f"peak {peak / 1e6:.0f} MB, other weights {others / 1e6:.0f} MB, {seconds:.1f} s")
    assert 0 < peak < others + 500e6
