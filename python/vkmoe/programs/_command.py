"""What the programs share: the options that load a model, and the way they end."""

import argparse
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

from tqdm import tqdm

from .. import Device, Error, Model, Sampling, __version__
from .._device import PRECISIONS
from .._hub import locate
from ..text import Tokenizer
from ._terminal import note


def whole(least: int, most: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"{text} is not from {least} to {most}")
        return int(text)

    return number


def _groups(text: str) -> tuple[int, int]:
    groups, _, kept = ("1,1" if text.lower() == "none" else text).partition(",")
    if not (groups.isdecimal() and kept.isdecimal() and 1 <= int(kept) <= int(groups)):
        raise argparse.ArgumentTypeError(
            f"{text!r} is neither 'none' nor G,K with K at most G, such as 8,4"
        )
    return int(groups), int(kept)


def _rule(field: str, kind: Callable[[str], Any]) -> Callable[[str], object]:
    def number(text: str) -> object:
        try:
            return getattr(Sampling(**{field: kind(text)}), field)
        except Error as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return number


TOKENS = whole(1, 2**21)
_SAMPLING = (
    ("--temperature", "T", "temperature", float, "0 is greedy"),
    ("--top-k", "K", "top_k", int, "keep the K likeliest tokens"),
    ("--top-p", "P", "top_p", float, "keep the fewest tokens that hold this share"),
    ("--min-p", "P", "min_p", float, "keep tokens at least P times as likely as the best"),
    ("--repeat-penalty", "F", "repetition_penalty", float, "weaken the tokens so far by F"),
    ("--repeat-window", "N", "repetition_window", int, "count only the last N tokens for that"),
    ("--seed", "N", "seed", int, "default: a new one for each reply"),
)


def make_parser(name: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        name, usage="%(prog)s MODEL [OPTION...]", description=description, allow_abbrev=False
    )
    parser.add_argument(
        "model", metavar="MODEL", help="a folder, a GGUF, owner/name or owner/name:Q4_K_M"
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")

    add = parser.add_argument_group("the model").add_argument
    add("--context", metavar="N", type=TOKENS, help="in tokens (default: as trained, up to 4096)")
    add("--revision", metavar="NAME", help="a branch, tag or commit on the hub")
    add("--tokenizer", metavar="MODEL", help="take the tokenizer and chat template from this one")
    add("--groups", metavar="G,K|none", type=_groups, help="route within the best K of G groups")

    add = parser.add_argument_group("sampling (default: the model's own)").add_argument
    for option, metavar, field, kind, meaning in _SAMPLING:
        add(option, metavar=metavar, dest=field, type=_rule(field, kind), help=meaning)

    add = parser.add_argument_group("the device").add_argument
    add("--device", help="an index, part of a name, or a list (default: the best GPU)")
    add("--memory", metavar="SIZE", help="for weights: 12G, or 25%% of the experts")
    add("--pinned", action="store_true", help="leave experts where they start")
    add("--precision", choices=PRECISIONS, default="default", help="fast may use 8-bit activations")
    add("--tuning", metavar="FILE|none", help="another tuning than the one stored for the device")
    add("--disable", metavar="LIST", help="hide features: matrix,int8-dot,float16,subgroups")
    return parser


def read_text_side(options: argparse.Namespace) -> tuple[Tokenizer, Sampling]:
    """The tokenizer, and the model's sampling under the options. No weights are fetched or read."""
    if options.tokenizer:
        tokenizer = Tokenizer(options.tokenizer)
    else:
        tokenizer = Tokenizer(options.model, revision=options.revision)
    own: Mapping[str, Any] = tokenizer.sampling
    values = {field.name: getattr(options, field.name) for field in fields(Sampling)}
    given = {name: value for name, value in values.items() if value is not None}
    if not own.get("temperature") and given.keys() & {"top_k", "top_p", "min_p"}:
        given.setdefault("temperature", 1.0)
    return tokenizer, Sampling(**{**own, **given})


def load(options: argparse.Namespace, tokenizer: Tokenizer, sequences: int = 1) -> Model:
    device = Device(
        options.device,
        disable=options.disable.split(",") if options.disable else (),
        memory=options.memory,
        pinned=options.pinned,
        precision=options.precision,
        tuning=None if options.tuning == "none" else options.tuning or True,
    )
    if not options.device and device.info.kind == "software":
        note(
            "Vulkan found no usable GPU, so this runs slowly on the CPU. Check the GPU's driver, "
            f"or choose the CPU on purpose with --device {device.info.index}."
        )
    path = locate(options.model, revision=options.revision)
    with tqdm(desc="Loading", unit="B", unit_scale=True, leave=False, disable=None) as bar:

        def progress(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        # An exception cannot end a load, which may take minutes, so Ctrl-C ends the process.
        handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
        try:
            return Model(
                path,
                tokenizer=tokenizer,
                context=options.context,
                sequences=sequences,
                step_outputs=None,
                groups=options.groups or (0, 0),
                device=device,
                progress=progress,
            )
        finally:
            signal.signal(signal.SIGINT, handler)


def name_of(source: str) -> str:
    """A hub name as it is, and a path without its folders."""
    return os.path.basename(os.path.abspath(source)) if os.path.exists(source) else source


def describe(source: str, model: Model) -> str:
    devices = ", ".join(member.name for member in model.device.members)
    return f"{name_of(source)} on {devices}, with a context of {model.context} tokens."


def most_input(model: Model) -> int:
    """The size past which input is refused unread: far more than the context's tokens take."""
    return 2**20 + 32 * model.context


@contextmanager
def reporting(name: str) -> Iterator[None]:
    """Turns warnings and errors into lines on standard error, and into exit codes."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: note(f"{name}: {message}")
        # `load` says this in terms of options.
        warnings.filterwarnings("ignore", "Vulkan found no usable GPU")
        try:
            yield
        except KeyboardInterrupt:
            sys.exit(130)
        except (Error, OSError) as error:
            if not isinstance(error, Error):
                # Python would try again at exit what could not be written, and complain.
                sys.stdout = None
            if isinstance(error, BrokenPipeError):
                sys.exit(141)
            note(f"{name}: {error}")
            sys.exit(1)
