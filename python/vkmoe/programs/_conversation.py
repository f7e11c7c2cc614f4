"""A chat's history, kept within the context."""

from bisect import bisect_left

from .. import ArgumentError
from ..text import Tokenizer

Messages = list[dict[str, str]]


class Conversation:
    def __init__(self, tokenizer: Tokenizer, system: str | None) -> None:
        if system is not None and not tokenizer.has_template:
            raise ArgumentError("--system needs a chat template, and this model has none")
        self._tokenizer = tokenizer
        self._system = [] if system is None else [{"role": "system", "content": system}]
        self.turns: list[tuple[str, str]] = []

    def messages(self, question: str, forgotten: int = 0) -> Messages:
        messages = list(self._system)
        for asked, answered in self.turns[forgotten:]:
            messages.append({"role": "user", "content": asked})
            messages.append({"role": "assistant", "content": answered})
        return [*messages, {"role": "user", "content": question}]

    def turns_to_forget(self, question: str, context: int, max_tokens: int | None) -> int:
        """None while a reply has room. Forgetting costs the cache, so it frees half the context."""

        def fits(forgotten: int, room: int) -> bool:
            ids = self._tokenizer.encode_chat(self.messages(question, forgotten))
            return len(ids) + room <= context

        if fits(0, min(context // 4, max_tokens or context)):
            return 0
        return bisect_left(range(len(self.turns)), True, key=lambda n: fits(n, context // 2))
