"""Runs three random tokens through the first MoE layer of a checkpoint: layer.py CHECKPOINT"""

import sys

import numpy as np

import vkmoe

checkpoint = vkmoe.Checkpoint(sys.argv[1])
layer = vkmoe.Layer.from_checkpoint(checkpoint, checkpoint.moe_layers[0])
x = np.random.default_rng(0).standard_normal((3, layer.description.hidden), np.float32)
token_ids = np.arange(3)  # only a layer with hash routing reads them

y = layer(x, token_ids)
expert_ids, expert_weights = layer.route(x, token_ids)
again = layer.experts(x, expert_ids, expert_weights)
print(layer, expert_ids, f"same output: {np.allclose(y, again, atol=1e-4)}", sep="\n")
