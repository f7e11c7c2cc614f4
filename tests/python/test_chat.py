"""vkmoe-chat, in this process where that will do, and on a terminal or a pipe where it matters."""

import os
import re
import select
import shutil
import subprocess
import sys

import pytest
from talkers import THOUGHT, command, talker, write_tokenizer

import vkmoe
from vkmoe.programs.chat import main

SHOWN = "Ok\\x1b[2Jé€!\n"


@pytest.fixture
def scripted(tmp_path_factory):
    return talker(tmp_path_factory, scripted=True)


@pytest.fixture
def babbler(tmp_path_factory):
    return talker(tmp_path_factory, scripted=False)


@pytest.fixture
def chat(monkeypatch, capsys, tmp_path, device):
    """Gives the exit code, the output and the errors."""
    monkeypatch.setattr("vkmoe.programs._command.Device", lambda *_, **__: device)

    def run(*arguments, stdin=b""):
        (tmp_path / "stdin").write_bytes(stdin)
        with monkeypatch.context() as patch, open(tmp_path / "stdin") as file:
            patch.setattr(sys, "argv", ["vkmoe-chat", *map(str, arguments)])
            patch.setattr(sys, "stdin", file)
            try:
                code = main() or 0
            except SystemExit as end:
                code = end.code
        return code, *capsys.readouterr()

    return run


def prompts(errors):
    """Each turn's prompt tokens, and how many of them were cached."""
    return [(int(n), int(c)) for n, c in re.findall(r"prompt: (\d+) tokens, (\d+) cached", errors)]


def test_a_prompt_gives_only_the_answer_and_no_control_characters(chat, scripted):
    code, output, errors = chat(scripted, "--prompt", "Hi", stdin=b"not read\n")
    assert (code, output) == (0, SHOWN)
    assert f"[thinking]\n{THOUGHT}\n[done thinking]\n" in errors
    assert re.search(r"reply: 17 tokens, [\d.]+ tokens/s\]", errors)


def test_the_answer_is_the_models(chat, babbler):
    options = "--system", "Be brief.", "--prompt", "Hi", "--max-tokens", 12
    messages = [dict(role="system", content="Be brief."), dict(role="user", content="Hi")]
    model, outputs = vkmoe.Model(babbler), set()
    for more, sampling in (
        ((), vkmoe.Sampling()),
        (("--top-k", 9, "--seed", 3), vkmoe.Sampling(temperature=1, top_k=9, seed=3)),
        (("--repeat-penalty", 9), vkmoe.Sampling(repetition_penalty=9)),
    ):
        tokens = model.generate(messages, max_tokens=12, sampling=sampling)
        _, output, errors = chat(babbler, *options, *more)
        assert output == "".join(token.text for token in tokens) + "\n"
        assert "cut off by --max-tokens" in errors
        outputs.add(output)
    assert len(outputs) == 3


def test_the_models_own_sampling_is_the_default(chat, babbler, tmp_path):
    own = shutil.copytree(babbler, tmp_path / "own")
    (own / "generation_config.json").write_text('{"do_sample": true, "temperature": 3, "top_k": 9}')
    options = "--prompt", "Hi", "--max-tokens", 12, "--seed", 1
    sampled = chat(own, *options)[1]
    assert sampled == chat(babbler, *options, "--temperature", 3, "--top-k", 9)[1]
    assert sampled != chat(own, *options, "--temperature", 0)[1] == chat(babbler, *options)[1]


def test_the_cache_is_kept_between_turns(chat, babbler):
    code, output, errors = chat(babbler, "--max-tokens", 5, stdin=b"One\n\nTwo\n/clear\nOne\n")
    (first, none), (second, cached), (third, _) = prompts(errors)
    assert (code, none, third) == (0, 0, first)
    assert first + 4 == cached < second
    assert output.splitlines()[0] == output.splitlines()[2]


def test_old_turns_are_forgotten_to_make_room(chat, babbler):
    options = "--context", 256, "--max-tokens", 4, "--system", "Be brief."
    code, output, errors = chat(babbler, *options, stdin=b"Hi\n" * 11)
    assert (code, list(map(len, output.splitlines()))) == (0, [4] * 11)
    before, after = map(prompts, errors.split("turns are forgotten"))
    assert before[-1][0] > 220 and before[0][0] < after[0][0] <= 128
    assert after[0][1] > len("system Be brief."), "the system prompt stays"


def test_the_context_bounds_a_reply_and_a_message(chat, babbler):
    code, _, errors = chat(babbler, "--context", 32, "--prompt", "Hi")
    assert code == 0 and "cut off by --context" in errors
    for length, limit in (99, "32"), (2**21, "1049600 characters"):
        code, output, errors = chat(babbler, "--context", 32, "--prompt", "-", stdin=b"a" * length)
        assert (code, output) == (1, "") and limit in errors


def test_piped_text_may_have_a_bom_and_crlf(chat, babbler):
    options = babbler, "--max-tokens", 8, "--prompt"
    _, output, errors = chat(*options, "é\nb")
    _, piped, piped_errors = chat(*options, "-", stdin="é\r\nb\r\n".encode("utf-8-sig"))
    assert (piped, prompts(piped_errors)) == (output, prompts(errors))
    for encoding in "latin-1", "utf-16":
        code, output, errors = chat(*options, "-", stdin="é\n".encode(encoding))
        assert (code, output) == (1, "") and "UTF-8" in errors


def test_a_base_model_continues_the_text(chat, scripted, tmp_path):
    write_tokenizer(tmp_path / "base", template=None)
    options = scripted, "--tokenizer", tmp_path / "base", "--max-tokens", 3
    code, output, errors = chat(*options, stdin=b"abc\nO\n")
    assert (code, output, prompts(errors)) == (0, "xxx\nk\\x1b[\n", [(3, 0), (1, 0)])
    assert "no chat template" in errors
    code, _, errors = chat(*options, "--system", "Be brief.")
    assert code == 1 and "--system needs a chat template" in errors


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("tokenizer.json", "{", "tokenizer.json"),
        (
            "tokenizer_config.json",
            '{"chat_template": "{{ raise_exception(\'\\u001bc\') }}"}',
            "x1bc",
        ),
    ],
)
def test_a_tokenizer_is_refused_before_the_weights(chat, tmp_path, file, text, cause):
    write_tokenizer(tmp_path / "weightless")
    (tmp_path / "weightless" / file).write_text(text)
    code, output, errors = chat(tmp_path / "weightless")
    assert (code, output, errors.count("\n")) == (1, "", 1)
    assert cause in errors and "\x1b" not in errors


@pytest.mark.parametrize(
    "option", ["--top-p=2", "--temperature=nan", "--groups=4,8", "--max-tokens=0", "--context=x"]
)
def test_wrong_usage(chat, option):
    code, output, errors = chat("absent", option)
    assert (code, output) == (2, "") and option.partition("=")[0] in errors.splitlines()[-1]


def test_a_closed_pipe_is_quiet(babbler):
    line = command("chat", babbler, "--prompt", "Hi", "--device", vkmoe.default_device().info.index)
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.read(1).isalpha()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_ctrl_c_stops_the_reply_and_not_the_chat(babbler):
    ours, theirs = os.openpty()
    line = ["setsid", "--ctty", "--wait", *command("chat", babbler)]
    process = subprocess.Popen(line, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)

    def until(pattern, keys=b""):
        os.write(ours, keys)
        screen = b""
        while not re.search(pattern, screen, re.DOTALL):
            assert select.select([ours], [], [], 120)[0], screen
            screen += os.read(ours, 4096)
        return screen.decode(errors="replace")

    try:
        until(rb"Ctrl-D.*> ")
        until(rb"[a-z]{8}", b"ONE\r")
        [(first, _)] = prompts(until(rb"tokens/s; stopped\].*> ", b"\x03"))
        until(rb"context.*> ", b"X" * 2000 + "€".encode() * 700 + b"\r")
        until(rb"[a-z]{8}", b"TWO\r")
        [(second, cached)] = prompts(until(rb"stopped\].*> ", b"\x03"))
        assert first + 7 <= cached < second < 2000
        os.write(ours, b"\x04")
        assert process.wait(60) == 0
    finally:
        process.kill()
        os.close(ours)
