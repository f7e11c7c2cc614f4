import os
import signal

import pytest

import vkmoe


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that take minutes")
    parser.addoption("--wheel", help="a wheel to install in a clean environment")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: runs only with --slow")
    config.addinivalue_line("filterwarnings", "ignore:Vulkan found no usable GPU")
    # A shell's background job ignores Ctrl-C, and so would every program that the tests start.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("needs --slow")


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """No test reaches the hub. Only a fixture of a wider scope can, since it is set up earlier."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.fixture(scope="session", autouse=True)
def device(tmp_path_factory):
    """Without the matrix kernels, which take lavapipe seconds to compile for each description."""
    os.environ["VKMOE_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    vkmoe.set_default_device(vkmoe.Device(disable=["matrix"]))
    return vkmoe.default_device()


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """Gives the folder of a family's small random model."""
    from families import make_model

    def folder_of(family):
        folder = tmp_path_factory.getbasetemp() / family
        if not folder.exists():
            make_model(family).save_pretrained(folder)
        return folder

    return folder_of
