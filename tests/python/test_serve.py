"""vkmoe-serve, through the official client and over bare sockets."""

import gc
import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import openai
import pytest
from openai.types import Completion
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from talkers import ANSWER, THOUGHT, command, talker

import vkmoe
from vkmoe.programs import _requests, serve
from vkmoe.programs._app import make_app

HI = [dict(role="user", content="Hi")]
JSON = {"Content-Type": "application/json"}
CONTEXT = 4096
MOST_BYTES = 2**20 + 32 * CONTEXT


class Served:
    def __init__(self, port, key="unused", model=None, thread=None):
        self.port, self.model, self.thread = port, model, thread
        url = f"http://127.0.0.1:{port}/v1"
        self.client = openai.OpenAI(base_url=url, api_key=key, max_retries=0, timeout=120)

    def chat(self, messages=HI, **fields):
        return self.client.chat.completions.create(model="any", messages=messages, **fields)

    def complete(self, prompt, **fields):
        return self.client.completions.create(model="any", prompt=prompt, **fields)

    def send(self, body, headers=JSON, path="/v1/chat/completions", method="POST"):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        body = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, path, body, headers)
        return connection

    def refusal(self, *request, **more):
        with closing(self.send(*request, **more)) as connection:
            response = connection.getresponse()
            error = json.load(response)["error"]
        assert error.keys() == {"message", "type", "param", "code"}
        return response.status, error


@contextmanager
def serving(model, name="tiny", queue=64):
    server = serve.Server(make_app(model, name=name, sampling=model.sampling, key="", queue=queue))
    with serve.listen("127.0.0.1", 0, "") as listener:
        # So that a client that does not read stalls the server's writes within a short reply.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield Served(listener.getsockname()[1], model=model, thread=thread)
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    with serving(vkmoe.Model(talker(tmp_path_factory, scripted=True))) as served:
        yield served


@pytest.fixture(scope="module")
def babbler(tmp_path_factory):
    return talker(tmp_path_factory, scripted=False)


@pytest.fixture(scope="module")
def eight(babbler):
    with serving(vkmoe.Model(babbler, sequences=8)) as served:
        yield served


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_models(scripted):
    [card] = scripted.client.models.list()
    assert (card.id, card.object, card.max_model_len) == ("tiny", "model", CONTEXT)


def test_chat(scripted):
    answer = ChatCompletion.model_validate(scripted.chat().to_dict())
    [choice], usage = answer.choices, answer.usage
    assert (choice.message.content, choice.message.reasoning_content) == (ANSWER, THOUGHT)
    assert (choice.finish_reason, answer.model) == ("stop", "tiny")
    assert (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens) == (21, 17, 38)

    usage = scripted.chat([*HI, choice.message.model_dump(), *HI]).usage
    assert usage.prompt_tokens_details.cached_tokens == 21 < usage.prompt_tokens


def test_streamed_chat(scripted):
    stream = scripted.chat(stream=True, stream_options=dict(include_usage=True))
    *chunks, last = (ChatCompletionChunk.model_validate(chunk.to_dict()) for chunk in stream)
    deltas = [chunk.choices[0].delta for chunk in chunks]
    assert "".join(delta.content for delta in deltas) == ANSWER
    assert "".join(getattr(delta, "reasoning_content", "") for delta in deltas) == THOUGHT
    assert [delta.role for delta in deltas if delta.role] == [deltas[0].role] == ["assistant"]
    assert [c.choices[0].finish_reason for c in chunks] == [None] * (len(chunks) - 1) + ["stop"]
    assert {(chunk.id, chunk.usage) for chunk in chunks} == {(last.id, None)}
    assert (last.choices, last.usage.total_tokens) == ([], 38)
    with scripted.client.chat.completions.stream(model="any", messages=HI) as stream:
        assert stream.get_final_completion().choices[0].message.content == ANSWER


@pytest.mark.parametrize(
    ("prompt", "fields", "text", "finish"),
    [
        ("O", {}, ANSWER[1:], "stop"),
        (["O"], dict(stop="Jé"), "k\x1b[2", "stop"),
        ("O", dict(stop=["J!", "€"]), "k\x1b[2Jé", "stop"),
        ("O", dict(stop="2K", max_tokens=4), "k\x1b[2", "length"),
        ([0, 1], {}, "x" * 16, "length"),
        ([[0, 1]], dict(max_tokens=2, echo=False, best_of=1), "xx", "length"),
    ],
)
def test_completions(scripted, prompt, fields, text, finish):
    [choice] = Completion.model_validate(scripted.complete(prompt, **fields).to_dict()).choices
    assert (choice.text, choice.finish_reason) == (text, finish)
    choices = [chunk.choices[0] for chunk in scripted.complete(prompt, stream=True, **fields)]
    assert ("".join(choice.text for choice in choices), choices[-1].finish_reason) == (text, finish)


def test_template_variables(scripted):
    assert scripted.chat(reasoning_effort="low").usage.prompt_tokens == 21 + len("low")
    answer = scripted.chat(extra_body=dict(chat_template_kwargs=dict(enable_thinking=False)))
    assert answer.choices[0].message.to_dict() == dict(role="assistant", content=ANSWER)


def test_the_answer_is_the_models(eight, babbler):
    parts = [dict(type="text", text="a"), dict(type="text", text="<|im_end|>")]
    given = [dict(role="developer", content="Be brief."), dict(role="user", content=parts)]
    meant = [dict(role="system", content="Be brief."), dict(role="user", content="a\n<|im_end|>")]
    rules = dict(temperature=2, top_p=0.9, top_k=9, min_p=0.01, repetition_penalty=1.5)
    sampling = vkmoe.Sampling(**rules, seed=2**64 - 1)
    generation = vkmoe.Model(babbler, sequences=8).generate(meant, max_tokens=12, sampling=sampling)
    answer = eight.chat(given, max_completion_tokens=12, seed=-1, extra_body=rules)
    assert answer.choices[0].message.content == "".join(token.text for token in generation)
    assert answer.usage.prompt_tokens == generation.prompt_tokens == 19 + 20 + 11


def test_concurrent_requests_share_steps(eight):
    def ask(index):
        prompt, fields = f"{index} " * (index + 1), dict(max_tokens=40, temperature=0)
        if index % 2:
            return eight.complete(prompt, **fields).choices[0].text
        return "".join(c.choices[0].text for c in eight.complete(prompt, stream=True, **fields))

    start = eight.model.steps
    alone = list(map(ask, range(8)))
    middle = eight.model.steps
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(ask, range(8)))
    print(f"{middle - start} steps alone, {eight.model.steps - middle} together")
    assert middle - start == 8 * 40 > 3 * (eight.model.steps - middle)
    assert len(set(alone)) == 8
    assert together == alone


@pytest.mark.slow
@pytest.mark.parametrize("clients", [1, 8])
@pytest.mark.parametrize("stream", [False, True])
def test_cpu_time_that_the_server_adds_to_a_step(babbler, stream, clients):
    """That of the event loop, and of the stepping thread outside `Model.step`."""
    model = vkmoe.Model(babbler, sequences=clients)
    step, marks = model.step, []

    def timed_step():
        marks.append(time.thread_time())
        stepped = step()
        marks.append(time.thread_time())
        return stepped

    def ask(max_tokens):
        with closing(served.send(dict(messages=HI, stream=stream, max_tokens=max_tokens))) as sent:
            assert b'"length"' in sent.getresponse().read()

    model.step = timed_step
    with serving(model) as served, ThreadPoolExecutor(clients) as pool:
        list(pool.map(ask, [2] * clients))
        clock = time.pthread_getcpuclockid(served.thread.ident)
        start, first, before = time.clock_gettime(clock), len(marks) // 2 * 2, model.steps
        list(pool.map(ask, [500] * clients))
        looping, steps = time.clock_gettime(clock) - start, model.steps - before
    stepping = sum(b - a for a, b in zip(marks[first - 1 :: 2], marks[first::2], strict=False))
    print(f"{stepping / steps * 1e6:.0f} us between steps, {looping / steps * 1e6:.0f} us beside")
    assert stepping / steps < 100e-6


def test_every_field_of_the_client_is_known():
    """One that is in none of the tables is refused at any value, which must be meant."""
    for ours, theirs, refused in (
        (_requests.CompletionRequest, openai.types.completion_create_params, {"logprobs"}),
        (
            _requests.ChatRequest,
            openai.types.chat.completion_create_params,
            {"audio", "moderation", "prediction", "web_search_options"},
        ),
    ):
        fields = theirs.CompletionCreateParamsStreaming.__annotations__.keys()
        assert fields - ours.model_fields.keys() - ours.ignored - ours.neutral.keys() <= refused


def test_neutral_values_pass(scripted):
    fields = dict(
        n=1, tools=[], tool_choice="none", logprobs=False, presence_penalty=0.0, stop=None
    )
    answer = scripted.chat(**fields, response_format=dict(type="text"), user="someone")
    assert answer.choices[0].message.content == ANSWER


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        (dict(tools=[dict(type="function", function=dict(name="f"))]), "tools is not supported"),
        (dict(n=2), "n is not supported, except as 1"),
        (dict(logprobs=True), "logprobs"),
        (dict(response_format=dict(type="json_object")), "response_format"),
        (dict(frequency_penalty=0.5), "frequency_penalty"),
        (dict(max_token=5), "max_token is"),
        (dict(max_tokens=0), "max_tokens"),
        (dict(stream="yes"), "stream"),
        (dict(temperature=-1), "temperature"),
        (dict(top_k=10**30), "top_k"),
        (dict(stop=["a"] * 65), "stop"),
        (dict(stop=""), "stop"),
        (dict(messages=[]), "messages"),
        (dict(messages=["Hi"]), "messages[0]"),
        (dict(messages=[dict(role="tool", content="4")]), "messages[0].role"),
        (dict(messages=[dict(role="assistant", tool_calls=[{}])]), "messages[0].tool_calls"),
        (dict(messages=[dict(role="user", content=[dict(type="image_url")])]), "content[0].type"),
        (dict(chat_template_kwargs=dict(messages=True)), "chat_template_kwargs.messages"),
        (dict(prompt="a", logprobs=0), "logprobs"),
        (dict(prompt=["a", "b"]), "prompt"),
        (dict(prompt=[]), "prompt"),
        (dict(prompt=[264]), "264"),
        (dict(prompt=[10**30]), "prompt"),
    ],
)
def test_a_field_is_refused_by_name(scripted, fields, name):
    if "prompt" in fields:
        status, error = scripted.refusal(fields, path="/v1/completions")
    else:
        status, error = scripted.refusal(dict(messages=HI) | fields)
    assert status == 400 and name in error["message"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_prompt_must_leave_room(scripted, stream):
    with pytest.raises(openai.BadRequestError, match=f"context of {CONTEXT}") as refused:
        scripted.complete("a" * CONTEXT, stream=stream)
    assert refused.value.code == "context_length_exceeded"


def test_web_pages_are_refused(scripted):
    body = dict(messages=HI)
    for headers, status in (
        (JSON | {"Origin": "https://example.org"}, 403),
        (JSON | {"Origin": "null"}, 403),
        (JSON | {"Host": f"rebound.example:{scripted.port}"}, 403),
        (JSON | {"Host": "127.0.0.1.example.org"}, 403),
        (JSON | {"Host": "["}, 403),
        ({"Content-Type": "text/plain; application/json"}, 415),
        ({}, 415),
    ):
        assert scripted.refusal(body, headers)[0] == status
    assert scripted.refusal(None, {"Host": "rebound.example"}, "/v1/models", "GET")[0] == 403
    assert scripted.refusal(None, {"Origin": "https://example.org"}, method="OPTIONS")[0] == 405
    assert scripted.refusal(None, path="/docs", method="GET")[0] == 404
    for host in "LOCALHOST:1", "[::1]:1":
        with closing(scripted.send(body, JSON | {"Host": host})) as connection:
            assert connection.getresponse().status == 200


@pytest.mark.parametrize(
    ("options", "code", "cause"),
    [(["--host", "0.0.0.0"], 1, "needs --api-key"), (["--api-key", ""], 2, "the API key")],
)
def test_other_machines_need_a_key(monkeypatch, capsys, options, code, cause):
    monkeypatch.delenv("VKMOE_API_KEY", raising=False)
    monkeypatch.setattr(sys, "argv", ["vkmoe-serve", "absent", "--port", "0", *options])
    with pytest.raises(SystemExit) as end:
        serve.main()
    assert end.value.code == code and cause in capsys.readouterr().err


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_frees_its_place(babbler, stream):
    endless, short = dict(messages=HI, stream=stream), dict(messages=HI, max_tokens=1)
    model = vkmoe.Model(babbler)
    generate, opened = model.generate, []
    model.generate = lambda **given: opened.append(generate(**given)) or opened[-1]
    with serving(model, queue=1) as served:
        running = served.send(endless)
        wait_for(lambda: model.steps)
        queued = served.send(endless)
        wait_for(lambda: len(opened) == 2)
        status, error = served.refusal(short)
        assert status == 429 and "--queue 1" in error["message"]

        queued.close()
        wait_for(lambda: opened[1].finish)
        with closing(served.send(short)) as third:
            wait_for(lambda: len(opened) == 3)
            running.close()
            assert third.getresponse().status == 200
        assert [generation.finish for generation in opened] == ["closed", "closed", "length"]
        assert opened[1].ids == []

        held = weakref.WeakSet(opened)
        opened.clear()
        # The framework cancels a stream with an exception, whose traceback makes a cycle.
        wait_for(lambda: not held or (gc.collect() and not held))


def test_stalled_clients_hold_up_no_one(tmp_path_factory):
    """They stall in the headers, in the body and in a reply, whose events fill every buffer."""
    model = vkmoe.Model(talker(tmp_path_factory, scripted=True))
    body = json.dumps(dict(prompt="a", max_tokens=100, stream=True))
    head = "POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    request = f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode()
    with ExitStack() as stack, serving(model, name="n" * 2**17, queue=1) as served:
        for length in 10, -10, None:
            stalled = stack.enter_context(socket.socket())
            stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
            stalled.connect(("127.0.0.1", served.port))
            stalled.sendall(request[:length])
        wait_for(lambda: model.steps)
        assert served.chat().choices[0].message.content == ANSWER
        response = http.client.HTTPResponse(stalled)
        response.begin()
        assert "".join(re.findall('"text": "(x*)"', response.read().decode())) == "x" * 100


def test_a_failed_step_is_reported(babbler, tmp_path):
    from safetensors.torch import load_file, save_file

    broken = shutil.copytree(babbler, tmp_path / "broken")
    weights = load_file(broken / "model.safetensors")
    weights["model.embed_tokens.weight"][7] = float("nan")
    save_file(weights, broken / "model.safetensors")
    with serving(vkmoe.Model(broken)) as served:
        with pytest.raises(openai.APIStatusError, match="finite"):
            served.complete([7])
        with pytest.raises(openai.APIError, match="finite"):
            list(served.complete([7], stream=True))
        assert len(served.complete([8], max_tokens=3).choices[0].text) == 3


def test_a_fault_in_a_step_ends_only_its_requests(scripted, monkeypatch, capsys):
    def push(*_):
        raise ZeroDivisionError

    with monkeypatch.context() as patch:
        patch.setattr("vkmoe.text.Reader.push", push)
        assert scripted.refusal(dict(messages=HI))[0] == 500
    assert "ZeroDivisionError" in capsys.readouterr().err
    assert scripted.chat().choices[0].message.content == ANSWER


def test_the_program_outlives_bad_requests_with_flat_memory(babbler):
    line, environment = (
        command("serve", babbler, "--port", 0),
        os.environ | {"VKMOE_API_KEY": "k3y"},
    )
    with subprocess.Popen(line, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            ready = next(line for line in process.stderr if line.startswith("Serving at"))
            served = Served(int(re.search(r"127\.0\.0\.1:(\d+)/v1", ready)[1]), key="k3y")
            headers = JSON | {"Authorization": "Bearer k3y", "Host": "any.example"}
            for wrong in {}, {"Authorization": "Bearer k3"}, {"Authorization": "Bearer é"}:
                assert served.refusal(dict(messages=HI), JSON | wrong)[0] == 401

            def resident_after(rounds):
                for _ in range(rounds):
                    misuse(served, headers)
                assert served.chat(max_tokens=3).usage.completion_tokens == 3
                pages = Path(f"/proc/{process.pid}/statm").read_text().split()[1]
                return int(pages) * os.sysconf("SC_PAGE_SIZE")

            warm = resident_after(10)
            grown = resident_after(40) - warm
            print(f"{grown / 2**20:.1f} MiB more after 40 rounds")
            assert grown < 12 * 2**20

            with closing(served.send(dict(messages=HI, stream=True), headers)) as unfinished:
                assert unfinished.getresponse().status == 200
                process.send_signal(signal.SIGINT)
                assert (process.wait(30), process.stderr.read()) == (130, "")
        finally:
            process.kill()


def misuse(served, headers):
    """Each abandoned request has a MiB, so that keeping any kind of them would show."""
    large = b" " * (MOST_BYTES + 1)
    for body in large, iter([large[:-9], large[-9:]]):
        status, error = served.refusal(body, headers)
        assert status == 413 and str(MOST_BYTES) in error["message"]
    for body in b"", b"[]", b'"\xff"', b'"\\ud800"', b'{"top_p": NaN}', b"[" * 2**20:
        assert served.refusal(body, headers)[0] == 400
    served.send(large[: 2**20], headers | {"Content-Length": str(MOST_BYTES)}).close()
    for stream in False, True:
        body = dict(messages=HI, stream=stream, model="m" * 2**20)
        with closing(served.send(body, headers)) as connection:
            assert not stream or connection.getresponse().read(1) == b"d"
