"""The trained models that the tests download, and a text for them."""

from functools import partial
from pathlib import Path

import httpx
import huggingface_hub as hub
import pytest

GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = Path(__file__).with_name("trained_text.txt")


def download(model):
    """The model's folder. Call it from a fixture of a wider scope than a test's."""
    snapshot = partial(hub.snapshot_download, model, allow_patterns=["*.json", "*.safetensors"])
    try:
        # A download would wait and retry for far longer than this does.
        hub.get_hf_file_metadata(hub.hf_hub_url(model, "config.json"), timeout=10)
    except (httpx.TransportError, hub.errors.OfflineModeIsEnabled) as error:
        try:
            return snapshot(local_files_only=True)
        except hub.errors.LocalEntryNotFoundError:
            pytest.skip(f"{model} is not in the cache, and no hub is reachable: {error!r}")
    return snapshot()
