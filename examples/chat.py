"""Chats with a MoE model whose experts run on a Vulkan GPU, and prints its tokens a second."""

import argparse
import sys
import time
from typing import Any

from transformers import AutoModelForCausalLM, AutoTokenizer, TextStreamer

import vkmoe
import vkmoe.transformers


class TimedStreamer(TextStreamer):
    """Notes when the prompt arrives, and then each new token."""

    def __init__(self, tokenizer: Any) -> None:
        super().__init__(tokenizer, skip_prompt=True, skip_special_tokens=True)
        self.times: list[float] = []

    def put(self, value: Any) -> None:
        self.times.append(time.perf_counter())
        super().put(value)  # type: ignore[no-untyped-call]


def answer(model: Any, tokenizer: Any, chat: list[dict[str, str]], most_tokens: int) -> str:
    if tokenizer.chat_template:
        inputs = tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_tensors="pt"
        )
    else:  # a base model, which continues the text
        inputs = tokenizer(chat[-1]["content"], return_tensors="pt")
    prompt, streamer = inputs["input_ids"], TimedStreamer(tokenizer)
    tokens = model.generate(
        prompt,
        attention_mask=inputs["attention_mask"],
        max_new_tokens=most_tokens,
        streamer=streamer,
    )
    start, first, *later = streamer.times
    report = f"prompt: {prompt.shape[1]} tokens, {prompt.shape[1] / (first - start):.1f} tokens/s"
    if later:
        report += (
            f"; reply: {len(later) + 1} tokens, {len(later) / (later[-1] - first):.1f} tokens/s"
        )
    print(f"[{report}]", file=sys.stderr)
    return str(tokenizer.decode(tokens[0, prompt.shape[1] :], skip_special_tokens=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder, or a name on the Hugging Face hub")
    parser.add_argument("--experts", metavar="GGUF", help="take the experts from this file")
    parser.add_argument("--device", help="an index or part of a name; default: the best GPU")
    parser.add_argument("--dtype", default="auto", help="of the part that stays in PyTorch")
    parser.add_argument("--tokens", type=int, default=256, help="the longest reply")
    parser.add_argument("--stock", action="store_true", help="run without vkmoe, to compare")
    options = parser.parse_args()
    if options.stock and (options.experts or options.device):
        parser.error("--stock takes neither --experts nor --device")

    model: Any
    if options.stock:
        model = AutoModelForCausalLM.from_pretrained(options.model, dtype=options.dtype)
    else:
        device = vkmoe.Device(options.device)
        print(f"Experts on {device.info.name}", file=sys.stderr)
        model = vkmoe.transformers.load(
            options.model, experts=options.experts, device=device, dtype=options.dtype
        )
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    chat = []
    while line := input("> ").strip():
        chat.append({"role": "user", "content": line})
        chat.append(
            {"role": "assistant", "content": answer(model, tokenizer, chat, options.tokens)}
        )


if __name__ == "__main__":
    try:
        main()
    except (EOFError, KeyboardInterrupt):
        print()
    except vkmoe.Error as error:
        sys.exit(str(error))
