"""transformers' MoE models on vkmoe. Importing this adds `experts_implementation="vkmoe"`."""

from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS

from ._block import MoeBlock
from ._capture import Captured, blocks, capture
from ._hook import experts_forward, freeze, release
from ._load import load

ALL_EXPERTS_FUNCTIONS.register("vkmoe", experts_forward)

__all__ = ["Captured", "MoeBlock", "blocks", "capture", "freeze", "load", "release"]
