"""Times what `load` leaves to PyTorch of one DeepSeek-V2-Lite layer, on one thread."""

import time
import timeit
from functools import partial

import torch
from transformers import AutoConfig, AutoModel

LITE = dict(hidden_size=2048, num_attention_heads=16, q_lora_rank=None, first_k_dense_replace=1)

torch.set_num_threads(1)
torch.set_grad_enabled(False)
config = AutoConfig.for_model("deepseek_v2", vocab_size=256, num_hidden_layers=1, **LITE)
model = AutoModel.from_config(config)
model.layers[0].mlp = torch.nn.Identity()
for dtype in torch.float32, torch.bfloat16, torch.float16:
    for tokens in 1, 256:
        forward = partial(model.to(dtype), torch.arange(tokens)[None])
        seconds = min(timeit.repeat(forward, timer=time.process_time, number=1, repeat=7))
        print(f"{dtype}, {tokens} tokens: {1000 * seconds:.1f} ms")
