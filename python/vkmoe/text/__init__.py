"""Text to ids and back: a model's tokenizer, its chat template, and its replies as they come."""

from ._reader import Reader
from ._tokenizer import Tokenizer

__all__ = ["Reader", "Tokenizer"]
