"""A reply's ids to its answer and its reasoning, however the text falls into tokens."""

import random
import time

import pytest
from text_models import SPECIALS, TEXTS, make_folder

import vkmoe
from vkmoe.text import Tokenizer

THINK = ["<think>", "</think>"]
CHANNELS = ["<|start|>", "<|channel|>", "<|message|>", "<|end|>"]


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    """By what the markers of reasoning are."""
    options = {
        "text": {},
        "tokens": {"added": THINK},
        "special": {"specials": SPECIALS + THINK},
        "channels": {"specials": SPECIALS + CHANNELS},
    }
    return {
        kind: Tokenizer(make_folder(tmp_path_factory.mktemp(kind), **given))
        for kind, given in options.items()
    }


def read(tokenizer, ids, prompt="a", chat=True, stop=()):
    reader = tokenizer.reader(tokenizer.encode(prompt, special=True), chat=chat, stop=stop)
    answers, thoughts = zip(*map(reader.push, ids), reader.flush(), strict=True)
    return "".join(answers), "".join(thoughts), reader.stopped


def read_text(tokenizer, text, **options):
    """As the tokenizer splits it, which must give the same as a character at a time."""
    whole = read(tokenizer, tokenizer.encode(text, special=True), **options)
    letters = [id for letter in text for id in tokenizer.encode(letter)]
    assert read(tokenizer, letters, **options) == whole
    return whole


def test_characters_come_whole_and_at_once(kinds):
    tokenizer = kinds["text"]
    reader = tokenizer.reader([0], chat=False)
    for letter in "aß€𝄞":
        *early, last = map(reader.push, tokenizer.encode(letter))
        assert early == [("", "")] * (len(letter.encode()) - 1) and last == (letter, "")
    for text in TEXTS:
        assert read_text(tokenizer, text) == (text, "", False)


def test_broken_characters_are_replaced_as_in_decoding(kinds):
    tokenizer, chance = kinds["text"], random.Random(0)
    for _ in range(200):
        ids = chance.choices(range(300), k=6)
        assert read(tokenizer, ids)[0] == tokenizer.decode(ids)


def test_special_and_unknown_ids_give_no_text(kinds):
    tokenizer = kinds["text"]
    ids = [*tokenizer.encode("a<|im_start|>b", special=True), tokenizer.size + 1]
    assert read(tokenizer, ids) == ("ab", "", False)


@pytest.mark.parametrize(
    ("text", "stop", "answer"),
    [
        ("one. END two", ["END"], "one. "),
        ("the EN the E", ["END"], "the EN the E"),
        ("aaab aab", ["aab"], "a"),
        ("in the end", [" the", "h"], "in t"),
        ("in the end", ["he", "the"], "in "),
        ("a 𝄞 b", ["𝄞 "], "a "),
        ("\n\nb", ["\n"], ""),
        ("<thi", ["hi"], "<t"),
    ],
)
def test_a_stop_string_ends_the_answer(kinds, text, stop, answer):
    assert read_text(kinds["text"], text, stop=stop) == (answer, "", answer != text)


def test_only_what_may_begin_a_stop_string_is_held(kinds):
    reader = kinds["text"].reader([0], chat=False, stop=["abc"])
    pushed = [reader.push(*kinds["text"].encode(letter))[0] for letter in "xabab."]
    assert pushed == ["x", "", "", "ab", "", "ab."]
    with pytest.raises(vkmoe.ArgumentError, match="at least one character"):
        kinds["text"].reader([0], chat=False, stop=[""])


@pytest.mark.parametrize("kind", ["text", "tokens", "special"])
@pytest.mark.parametrize(
    ("prompt", "text", "answer", "reasoning"),
    [
        ("a", "<think>\nSo 𝄞 <b>\n</think>\n\nYes.\n", "Yes.\n", "So 𝄞 <b>"),
        ("a", "\n<think></think>\n  Yes.", "  Yes.", ""),
        ("a", "<think>So </thi", "", "So </thi"),
        ("a", " <this> or <think>a</think>", " <this> or <think>a</think>", ""),
        ("a<think>\n", "So.</think>Yes </think>", "Yes </think>", "So."),
        ("a<think>", "<think>So.</think>Yes.", "Yes.", "So."),
        ("a<think>\n\n</think>\n\n", "Yes.", "Yes.", ""),
    ],
)
def test_thinking_is_kept_apart_in_a_chat(kinds, kind, prompt, text, answer, reasoning):
    assert read_text(kinds[kind], text, prompt=prompt) == (answer, reasoning, False)
    assert read_text(kinds[kind], text, prompt=prompt, chat=False) == (text, "", False)


def test_a_stop_string_does_not_end_the_reasoning(kinds):
    assert read_text(kinds["text"], "<think>a.b</think>c.d", stop=["."]) == ("c", "a.b", True)


@pytest.mark.parametrize("opened", range(3))
def test_channels_are_kept_apart(kinds, opened):
    tokenizer = kinds["channels"]
    prompt, rest = "<|start|>assistant", "<|end|><|start|>assistant<|channel|>final<|message|>"
    turn = ["<|channel|>analysis<|message|>", "So 𝄞." + rest]
    quoted = " <|channel|>analysis<|message|><think>"
    ids = tokenizer.encode("".join(turn[opened:]) + "Yes.", special=True) + tokenizer.encode(quoted)
    found = read(tokenizer, ids, prompt + "".join(turn[:opened]))
    assert found == ("Yes." + quoted, "So 𝄞." if opened < 2 else "", False)


@pytest.mark.parametrize("text", ["the end ", " ", "\n", "<think>", "\ufffd"])
def test_the_cost_of_a_token_does_not_grow(kinds, text):
    tokenizer = kinds["text"]
    ids = tokenizer.encode(text) * 100
    reader = tokenizer.reader([0], chat=True, stop=["the end.", "\n\nUser:", "  x", "###"])

    def seconds():
        start = time.perf_counter()
        for id in ids:
            reader.push(id)
        return (time.perf_counter() - start) / len(ids)

    costs = [seconds() for _ in range(100)]
    print(f"{min(costs[-20:]) * 1e6:.1f} us a token")
    assert min(costs[-20:]) < 4 * min(costs[:5]) and not reader.stopped
