"""A generation in the shapes of OpenAI's responses."""

import json
import time
import uuid
from collections.abc import AsyncIterator
from typing import Any

from .. import Error, Generation, Token
from ._refusal import Refusal

Json = dict[str, Any]


def _event(data: Json) -> str:
    return f"data: {json.dumps(data)}\n\n"


class Answer:
    def __init__(self, generation: Generation, model: str, *, chat: bool, stream: bool) -> None:
        self._generation = generation
        self._key = ("delta" if stream else "message") if chat else "text"
        kinds = {"delta": "chat.completion.chunk", "message": "chat.completion"}
        self._head = {
            "id": f"{'chatcmpl' if chat else 'cmpl'}-{uuid.uuid4().hex}",
            "object": kinds.get(self._key, "text_completion"),
            "created": int(time.time()),
            "model": model,
        }

    def _with_choice(self, tokens: list[Token], finish: str | None = None, **more: str) -> Json:
        text = "".join(token.text for token in tokens)
        if reasoning := "".join(token.reasoning for token in tokens):
            more["reasoning_content"] = reasoning
        said = text if self._key == "text" else {**more, "content": text}
        choice = {"index": 0, self._key: said, "logprobs": None, "finish_reason": finish}
        return self._head | {"choices": [choice]}

    def _usage(self) -> Json:
        prompt, new = self._generation.prompt_tokens, len(self._generation.ids)
        return {
            "prompt_tokens": prompt,
            "completion_tokens": new,
            "total_tokens": prompt + new,
            "prompt_tokens_details": {"cached_tokens": self._generation.cached_tokens},
        }

    async def whole(self, batches: AsyncIterator[list[Token]]) -> Json:
        tokens = [token async for batch in batches for token in batch]
        answer = self._with_choice(tokens, self._generation.finish, role="assistant")
        return answer | {"usage": self._usage()}

    async def events(self, batches: AsyncIterator[list[Token]], usage: bool) -> AsyncIterator[str]:
        if usage:
            self._head["usage"] = None
        if self._key == "delta":
            yield _event(self._with_choice([], role="assistant"))
        try:
            async for tokens in batches:
                if any(token.text or token.reasoning for token in tokens):
                    yield _event(self._with_choice(tokens))
        except Error as error:
            yield _event(Refusal(500, str(error)).body)
            return
        yield _event(self._with_choice([], self._generation.finish))
        if usage:
            yield _event(self._head | {"choices": [], "usage": self._usage()})
        yield "data: [DONE]\n\n"
