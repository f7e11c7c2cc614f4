"""Small tokenizers in folders and GGUFs, and awkward texts for them."""

import json
from functools import cache

import gguf
import tokenizers
from text_gguf import add_vocabulary
from tokenizers import decoders, pre_tokenizers
from trained import TEXT
from whole_gguf import finish

TEXTS = [
    "",
    "Hello, world! I'm sure they'LL say so.",
    "Grüße aus Köln, ça va? Привет, мир. Καλημέρα. مرحبا بالعالم नमस्ते दुनिया",
    "你好。世界 こんにちは カタカナ 안녕하세요 สวัสดี e\u0301",
    "🦀 and 👩\u200d💻, 🇩🇪🇫🇷 \ufffd ☃\ufe0f",
    "def f(x):\n\treturn {x: [1, 23, 4567]}  # a<b|c>\r\n\r\n        pass\n",
    "  two  spaces,\u00a0no break,\u3000wide \n \n\n end   ",
]
SPECIALS = ["<s>", "<|im_start|>", "<|im_end|>", "<|user|>", "<|assistant|>", "<|system|>"]
TEMPLATE = """{{ bos_token }}
{%- for message in messages %}
<|im_start|>{{ message.role }}
{{ message.content | trim + eos_token }}
{% endfor %}
{% if add_generation_prompt %}
{{ '<|im_start|>assistant\\n' }}
{%- endif %}"""


@cache
def train():
    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=700, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    backend.train_from_iterator([TEXT.read_text(), *TEXTS], trainer)
    return backend.to_str()


def make_folder(folder, template=TEMPLATE, specials=SPECIALS, added=(), **config):
    """A byte-level tokenizer. `config` has further keys for tokenizer_config.json."""
    backend = tokenizers.Tokenizer.from_str(train())
    backend.add_special_tokens(list(specials))
    backend.add_tokens(list(added))
    folder.mkdir(exist_ok=True)
    backend.save(str(folder / "tokenizer.json"))
    config = {"bos_token": "<s>", "eos_token": "<|im_end|>", "chat_template": template} | config
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def make_gguf(path, folder=None, changes=()):
    """Of keys alone: a folder's, and `changes`, where None removes one."""
    writer = gguf.GGUFWriter(path, "llama")
    if folder:
        add_vocabulary(writer, folder, "gpt-2")
    for key, value in dict(changes).items():
        writer.kv_data[0].pop(key, None)
        if value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    finish(writer)
    return path
