"""`vkmoe.Model` on ids: logits, generations that share steps, and bad input."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from families import VOCABULARY
from safetensors.torch import load_file, save_file
from whole_models import CASES, choose_prompt, errors

import vkmoe

# Such short steps keep to the kernels that lavapipe compiles fastest.
load = partial(vkmoe.Model, context=64, step_tokens=4)
WARM = vkmoe.Sampling(temperature=1.0, seed=1)


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    return CASES["llama-3"](tmp_path_factory.mktemp("model"))


@pytest.fixture
def model(case):
    return load(case[0], sequences=3)


def generate(model, prompt, tokens=6, sampling=WARM):
    return model.generate(prompt, max_tokens=tokens, sampling=sampling, text=False)


def ids_of(generation):
    return [token.id for token in generation]


def test_logits_equal_transformers(case, model):
    prompt = choose_prompt(case[1])
    logits = model.logits(prompt)
    median, ninth_decile = errors(case[1], prompt, torch.from_numpy(logits))
    assert median < 5e-3 and ninth_decile < 2e-2
    for same in np.array(prompt), torch.tensor(prompt):
        np.testing.assert_allclose(model.logits(same, last=3), logits[-3:], atol=1e-2)


def test_greedy_ids_are_the_largest_logits(model):
    prompt = list(range(10, 21))
    generation = model.generate(prompt, max_tokens=8, text=False)
    ids = ids_of(generation)
    assert ids == model.logits(prompt + ids[:-1], last=8).argmax(1).tolist() == generation.ids
    assert (generation.finish, generation.prompt_tokens) == ("length", 11)
    assert ids_of(generate(model, prompt, 8, vkmoe.Sampling(temperature=9, top_p=0))) == ids


def test_a_seed_repeats_a_reply_and_none_does_not(model):
    hot = partial(vkmoe.Sampling, temperature=50)
    replies = [ids_of(generate(model, [1], 8, hot(seed=seed))) for seed in (-5, -5, None, None)]
    assert replies[0] == replies[1] and len(set(map(tuple, replies))) == 3


def test_the_context_ends_a_reply(model):
    assert len(ids_of(generate(model, [1] * 60, 1000))) == 4
    with pytest.raises(
        vkmoe.ContextError, match="64 tokens, but the context of 64 has room for 63"
    ):
        generate(model, [1] * 64)


def test_generations_share_steps_and_wait_their_turn(model):
    prompts = [[i, i + 1] for i in range(6)]
    alone = [ids_of(generate(model, prompt)) for prompt in prompts]
    before, together = model.steps, [generate(model, prompt) for prompt in prompts]
    assert [ids_of(each) for each in together] == alone
    assert model.steps - before < before / 2
    assert not model.step()


def test_threads_get_what_they_would_alone(model):
    prompts, barrier = [[i] * (i + 1) for i in range(6)], threading.Barrier(6)

    def work(prompt):
        barrier.wait()
        return ids_of(generate(model, prompt)), model.logits(prompt).argmax()

    alone = [(ids_of(generate(model, each)), model.logits(each).argmax()) for each in prompts]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, prompts)) == alone


def test_each_conversation_finds_its_cache(model):
    chats = [[7, *[i] * 12] for i in range(3)]
    for chat in chats:
        chat += ids_of(generate(model, chat))
    for chat in chats:
        again = generate(model, [*chat, 5])
        next(again)
        assert again.cached_tokens == len(chat) - 1
        again.close()


def test_a_paused_generation_holds_nothing_up(case):
    model = load(case[0])
    whole, paused = ids_of(generate(model, [1, 2], 40)), generate(model, [1, 2], 40)
    next(paused)
    before = model.steps
    next(generate(model, [3]))
    assert model.steps - before == 2
    model.logits([4, 5])
    assert ids_of(paused) == whole[1:]


def test_closing_or_dropping_frees_a_sequence(model):
    closed, dropped = generate(model, [1], 50), generate(model, [2], 50)
    assert model.step() and len(closed.take()) == 1 and closed.take() == []
    closed.close()
    del dropped
    assert not model.step() and closed.finish == "closed" and ids_of(closed) == []


def test_ctrl_c_after_a_feed_loses_nothing(model, monkeypatch):
    whole, generation, feed = ids_of(generate(model, [1])), generate(model, [1]), vkmoe._native.feed
    next(generation)

    def interrupted(*arguments):
        feed(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("vkmoe._native.feed", interrupted)
        next(generation)
    assert ids_of(generation) == whole[1:]


def test_only_the_generation_at_fault_fails(tmp_path):
    folder, _ = CASES["llama-biased"](tmp_path)
    tensors = load_file(folder / "model.safetensors")
    tensors["model.embed_tokens.weight"][9] = torch.nan
    save_file(tensors, folder / "model.safetensors")
    model = load(folder, sequences=2)
    alone = ids_of(generate(model, [1], 2))
    good, bad = generate(model, [1], 2), generate(model, [9])
    assert ids_of(good) == alone and bad.finish == "error"
    for read in bad.take, partial(next, bad):
        with pytest.raises(vkmoe.UnsupportedError, match="not finite"):
            read()


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ([], "empty"),
        ([VOCABULARY], f"holds the id {VOCABULARY}"),
        ([-1], "holds the id -1"),
        ([2**40], "does not fit"),
        ([1.5], "must hold integers"),
        ([[1], [2]], "one list of ids"),
        ([[1], [2, 3]], "a list of ids"),
        (b"bytes", "is a bytes"),
    ],
)
def test_bad_prompts_are_refused(model, prompt, message):
    for call in model.logits, partial(generate, model), model.perplexity:
        with pytest.raises(vkmoe.ArgumentError, match=message):
            call(prompt)


@pytest.mark.parametrize(
    "field", [{"temperature": np.nan}, {"top_p": 2}, {"top_k": 1.5}, {"repetition_penalty": 0}]
)
def test_bad_sampling_is_refused(field):
    with pytest.raises(vkmoe.ArgumentError, match=next(iter(field))):
        vkmoe.Sampling(**field)


def test_memory_is_freed_with_the_last_generation(case):
    device, seen = vkmoe.Device(disable=["matrix"]), []
    generation = generate(load(case[0], device=device, progress=lambda *at: seen.append(at)), [1])
    assert seen[-1][0] == seen[-1][1] > 0
    assert len(ids_of(generation)) == 6 and device.fit()[0].fixed_bytes > 0
    gc.disable()
    try:
        del generation
        assert device.fit()[0].fixed_bytes == 0
        with pytest.raises(ZeroDivisionError):
            load(case[0], device=device, progress=lambda *_: 1 / 0)
        assert device.fit()[0].fixed_bytes == 0
    finally:
        gc.enable()
