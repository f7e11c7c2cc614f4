"""Chat with a language model on a Vulkan GPU."""

import argparse
import io
import os
import sys
import time
from contextlib import suppress
from functools import partial

from .. import ArgumentError, Generation, Model, Sampling
from ._command import TOKENS, describe, load, make_parser, most_input, read_text_side, reporting
from ._conversation import Conversation
from ._terminal import note, printable


class Reply:
    """Shows a reply as it comes: the answer on standard output, all else on standard error."""

    def __init__(self) -> None:
        self.text = ""
        self._is_thinking = False
        self._is_dim = sys.stderr.isatty() and not os.environ.get("NO_COLOR")
        self._start = self._first = self._last = time.perf_counter()

    def _aside(self, text: str) -> None:
        shown = f"\x1b[2m{printable(text)}\x1b[0m" if self._is_dim else printable(text)
        print(shown, end="", file=sys.stderr, flush=True)

    def _set_thinking(self, is_thinking: bool) -> None:
        if is_thinking != self._is_thinking:
            self._aside("[thinking]\n" if is_thinking else "\n[done thinking]\n")
        self._is_thinking = is_thinking

    def show(self, generation: Generation) -> None:
        for index, token in enumerate(generation):
            self._last = time.perf_counter()
            if index == 0:
                self._first = self._last
            if token.reasoning:
                self._set_thinking(True)
                self._aside(token.reasoning)
            if token.text:
                self._set_thinking(False)
                self.text += token.text
                print(printable(token.text), end="", flush=True)

    def end(self, generation: Generation, reason: str) -> None:
        self._set_thinking(False)
        print(flush=True)
        prompt, cached, new = (
            generation.prompt_tokens,
            generation.cached_tokens,
            len(generation.ids),
        )
        parts = [
            f"prompt: {prompt} tokens, {cached} cached"
            + _rate(prompt - cached, self._first - self._start),
            f"reply: {new} tokens" + _rate(new - 1, self._last - self._first),
            reason,
        ]
        self._aside(f"[{'; '.join(filter(None, parts))}]\n")


def _rate(tokens: int, seconds: float) -> str:
    return f", {tokens / seconds:.1f} tokens/s" if seconds > 0 else ""


class Chat:
    def __init__(
        self, model: Model, conversation: Conversation, sampling: Sampling, max_tokens: int | None
    ) -> None:
        self._model, self._conversation = model, conversation
        self._sampling, self._max_tokens = sampling, max_tokens

    def _begin(self, question: str) -> Generation:
        model, conversation = self._model, self._conversation
        if not question:
            raise ArgumentError("the message is empty")
        if len(question) > most_input(model):
            raise ArgumentError(f"the message has more than {most_input(model)} characters")
        generate = partial(model.generate, max_tokens=self._max_tokens, sampling=self._sampling)
        if not model.tokenizer.has_template:
            return generate(question)
        forgotten = conversation.turns_to_forget(question, model.context, self._max_tokens)
        # A message that is refused must cost no history.
        generation = generate(conversation.messages(question, forgotten))
        if forgotten:
            turns = len(conversation.turns)
            note(f"[to make room in the context, {forgotten} of {turns} turns are forgotten]")
            del conversation.turns[:forgotten]
        return generation

    def answer(self, question: str) -> None:
        with self._begin(question) as generation:
            reply, reason = Reply(), ""
            try:
                reply.show(generation)
            except KeyboardInterrupt:
                reply.end(generation, "stopped")
                raise
            finally:
                if generation.ids:
                    self._conversation.turns.append((question, reply.text))
        if generation.finish == "length":
            is_capped = len(generation.ids) == self._max_tokens
            reason = "cut off by --max-tokens" if is_capped else "cut off by --context"
        reply.end(generation, reason)

    def take_line(self, line: str) -> None:
        if line.strip() == "/clear":
            self._conversation.turns.clear()
        elif line.strip() == "/exit":
            raise EOFError
        elif line.strip():
            self.answer(line)


def _converse(chat: Chat) -> None:
    with suppress(ImportError):  # Windows has none, and its console edits lines itself.
        import readline

        readline.parse_and_bind("set enable-bracketed-paste on")
    note("Ctrl-C stops a reply, /clear starts over, and /exit or Ctrl-D ends the chat.")
    while True:
        try:
            chat.take_line(input("\n> "))
        except KeyboardInterrupt:
            pass
        except EOFError:
            return print()
        except ArgumentError as error:
            note(error)


def _parser() -> argparse.ArgumentParser:
    parser = make_parser("vkmoe-chat", __doc__)
    add = parser.add_argument
    add("--system", metavar="TEXT", help="the system prompt (default: the chat template's own)")
    add("--prompt", metavar="TEXT", help="answer this and exit; - reads all of standard input")
    add(
        "--max-tokens",
        metavar="N",
        type=TOKENS,
        help="of a reply (default: what the context holds)",
    )
    return parser


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    with reporting(parser.prog), suppress(EOFError):
        tokenizer, sampling = read_text_side(options)
        conversation = Conversation(tokenizer, options.system)
        if tokenizer.has_template:  # to be refused now, and not once the weights have loaded
            tokenizer.encode_chat(conversation.messages(options.prompt or "Hello"))
        else:
            note("This model has no chat template, so it continues each message as plain text.")
        model = load(options, tokenizer)
        chat = Chat(model, conversation, sampling, options.max_tokens)

        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")
        if options.prompt not in (None, "-"):
            return chat.answer(options.prompt)
        # Bytes that do not decode become lone surrogates, which the tokenizer refuses.
        if options.prompt is None and sys.stdin.isatty():
            sys.stdin.reconfigure(errors="surrogateescape")  # type: ignore[union-attr]
            note(describe(options.model, model))
            return _converse(chat)
        with io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", "surrogateescape") as text:
            if options.prompt:
                return chat.answer(text.read(most_input(model) + 2).removesuffix("\n"))
            while line := text.readline(most_input(model) + 2):
                chat.take_line(line.removesuffix("\n"))


if __name__ == "__main__":
    main()
