"""Ids and defaults, from folders and from GGUFs, against transformers and SentencePiece."""

import io
import json
import subprocess
import sys

import pytest
import sentencepiece
import tokenizers
from text_gguf import convert
from text_models import SPECIALS, TEXTS, make_folder, make_gguf
from trained import GRANITE, SMOLLM, TEXT, download
from transformers import AutoTokenizer, PreTrainedTokenizerFast

import vkmoe
from vkmoe.text import Tokenizer
from vkmoe.text._splits import SPLITS

GGML = "tokenizer.ggml."
CHAT = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(TEXTS)]


@pytest.fixture
def folder(tmp_path):
    return make_folder(tmp_path / "folder", added=["<think>", "née"])


@pytest.fixture(scope="module")
def smollm():
    return download(SMOLLM)


@pytest.fixture(scope="module")
def granite():
    return download(GRANITE)


def edit(path, change):
    stored = json.loads(path.read_text())
    change(stored)
    path.write_text(json.dumps(stored))


def assert_same(ours, theirs, texts=TEXTS):
    for text in texts:
        ids = theirs.encode(text)
        assert ours.encode(text, special=True) == ids
        assert ours.encode(text, start=False) == theirs.encode(
            text, add_special_tokens=False, split_special_tokens=True
        )
        assert ours.decode(ids) == theirs.decode(ids)
    for chat in CHAT, [{"role": "system", "content": "Be brief."}, *CHAT[2:]]:
        render = {"conversation": chat, "add_generation_prompt": True}
        assert ours.render(chat) == theirs.apply_chat_template(**render, tokenize=False)
        assert ours.encode_chat(chat) == theirs.apply_chat_template(**render)["input_ids"]


@pytest.mark.parametrize(("model", "pre"), [("smollm", "smollm"), ("granite", "gpt-2")])
def test_released_tokenizers_equal_transformers(smollm, granite, tmp_path, model, pre):
    folder = {"smollm": smollm, "granite": granite}[model]
    theirs = AutoTokenizer.from_pretrained(folder)
    for source in folder, make_gguf(tmp_path / "a.gguf", folder, {GGML + "pre": pre}):
        ours = Tokenizer(source)
        assert_same(ours, theirs, [*TEXTS, TEXT.read_text(), f"a {theirs.eos_token} b"])
        assert ours.size == len(theirs) and theirs.eos_token_id in ours.stop_ids


def test_smollm_keeps_the_split_at_digits(smollm, tmp_path):
    """AutoTokenizer drops this step of tokenizer.json."""
    text = "x =   12,\n    3 ½²"
    ids = PreTrainedTokenizerFast.from_pretrained(smollm).encode(text)
    for source in smollm, make_gguf(tmp_path / "a.gguf", smollm, {GGML + "pre": "smollm"}):
        assert Tokenizer(source).encode(text) == ids


@pytest.mark.slow
def test_a_converted_model_answers_from_its_gguf_alone(smollm, tmp_path, device):
    model = vkmoe.Model(convert(smollm, tmp_path / "a.gguf"), context=128, device=device)
    chat = [{"role": "user", "content": "What is the capital of France?"}]
    assert "Paris" in "".join(token.text for token in model.generate(chat, max_tokens=10))


def test_a_folder_and_its_gguf_equal_transformers(folder, tmp_path):
    theirs = PreTrainedTokenizerFast.from_pretrained(folder)
    sources = [folder, folder / "tokenizer.json", make_gguf(tmp_path / "blob", folder)]
    make_gguf(tmp_path / "a-00001-of-00002.gguf", folder)
    for source in *sources, make_gguf(tmp_path / "a-00002-of-00002.gguf"):
        ours = Tokenizer(source)
        assert_same(ours, theirs, [*TEXTS, "<s> a<think>\n<|im_end|><|im_end|"])
        assert ours.decode(ours.encode("née")) == "née"
        assert ours.size == len(theirs) and ours.decode([ours.size, 2**40, -1]) == ""


def test_the_config_adds_tokens_and_their_rules(tmp_path):
    added = {"900": {"content": "[A]", "special": True, "lstrip": True, "rstrip": True}}
    folder = make_folder(tmp_path, added_tokens_decoder=added, additional_special_tokens=["[B]"])
    ours, theirs = Tokenizer(folder), PreTrainedTokenizerFast.from_pretrained(folder)
    assert_same(ours, theirs, ["a  [A]  b [B] c"])
    assert len(ours.encode(" [A] [B]", special=True)) == 2


def test_tokens_around_a_text_and_no_truncation(folder, tmp_path):
    backend = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    plain = backend.encode(TEXTS[1]).ids
    around = [(text, backend.token_to_id(text)) for text in ("<s>", "<|im_end|>")]
    backend.post_processor = tokenizers.processors.TemplateProcessing(
        single="<s> $A <|im_end|>", special_tokens=around
    )
    backend.enable_truncation(4)
    backend.enable_padding(length=99)
    backend.save(str(folder / "tokenizer.json"))
    flags = {GGML + "add_bos_token": True, GGML + "add_eos_token": True}
    for source in folder, make_gguf(tmp_path / "a.gguf", folder, flags):
        assert Tokenizer(source).encode(TEXTS[1]) == [around[0][1], *plain, around[1][1]]
        assert Tokenizer(source).encode(TEXTS[1], start=False) == plain


def test_gaps_between_ids_stay_gaps(tmp_path):
    backend = tokenizers.Tokenizer(tokenizers.models.BPE({"<s>": 0, "a": 3, "b": 4}, []))
    backend.add_special_tokens(["<s>"])
    backend.decoder = tokenizers.decoders.ByteLevel()
    backend.save(str(tmp_path / "tokenizer.json"))
    ours = Tokenizer(tmp_path)
    assert ours.encode("a<s>b", special=True) == [3, 0, 4]
    assert ours.decode(range(9)) == "<s>ab"


def test_merges_cannot_add_up_to_a_special_token(tmp_path):
    vocabulary = {"[": 0, "]": 1, "[]": 2}
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [("[", "]")]))
    backend.add_special_tokens(["[]"])
    backend.decoder = tokenizers.decoders.ByteLevel()
    backend.save(str(tmp_path / "tokenizer.json"))
    assert Tokenizer(tmp_path).encode("[]") == [0, 1]
    assert Tokenizer(tmp_path).encode("[]", special=True) == [2]


@pytest.mark.parametrize(
    ("pre", "words"),
    [
        ("gpt-2", "I|'m| camelCase| | 12345|.|\n|/|你好abc"),
        ("smollm", "I|'m| camelCase|  |1|2|3|4|5|.|\n|/|你好abc"),
        ("qwen2", "I|'m| camelCase| | |1|2|3|4|5|.\n|/你好abc"),
        ("llama-bpe", "I|'m| camelCase| | |123|45|.\n|/你好abc"),
        ("gpt-4o", "I'm| camel|Case| | |123|45|.\n/|你好abc"),
        ("kimi-k2", "I'm| camel|Case| | |123|45|.\n|/|你好|abc"),
        ("deepseek-llm", "I|'|m| camelCase|  |1|2|3|4|5|.|\n|/|你好|abc"),
        ("deepseek-coder", "I|'|m| camelCase|  |1|2|3|4|5|.|\n|/|你好|abc"),
        ("deepseek-v3", "I|'m| camelCase|  |123|45|.\n|/|你好|abc"),
    ],
)
def test_each_family_splits_words_in_its_way(pre, words):
    pieces = [words.replace("|", "")]
    for pattern in SPLITS[pre].patterns:
        split = tokenizers.pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated")
        pieces = [word for piece in pieces for word, _ in split.pre_tokenize_str(piece)]
    assert "|".join(pieces) == words


def test_a_family_may_compose_text_take_whole_words_or_add_bos(tmp_path):
    def ids(pre, text):
        tokens = ["<s>", "a", "b", "c", "ab", "abc", "e", "Ì", "ģ", "Ã", "©"]
        keys = {"model": "gpt2", "pre": pre, "tokens": tokens, "merges": ["a b"]}
        keys |= {"token_type": [3] + [1] * 10, "bos_token_id": 0}
        path = make_gguf(tmp_path / pre, changes={GGML + key: keys[key] for key in keys})
        return Tokenizer(path).encode(text)

    assert [ids(pre, "abc") for pre in ("qwen2", "glm4", "llama-bpe")] == [[4, 3], [5], [0, 5]]
    assert [ids(pre, "e\u0301") for pre in ("gpt-2", "qwen2")] == [[6, 7, 8], [9, 10]]


@pytest.mark.parametrize("prefix", [True, False])
def test_sentencepiece_is_rebuilt_from_its_scores(tmp_path, prefix):
    trained = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXT.read_text().splitlines()),
        model_writer=trained,
        model_type="bpe",
        vocab_size=800,
        byte_fallback=True,
        add_dummy_prefix=prefix,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        minloglevel=2,
    )
    theirs = sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue())
    ids = range(theirs.vocab_size())
    keys = {"model": "llama", "bos_token_id": 1, "eos_token_id": 2, "add_space_prefix": prefix}
    keys["tokens"] = [theirs.id_to_piece(id) for id in ids]
    keys["scores"] = [theirs.get_score(id) for id in ids]
    keys["token_type"] = [2, 3, 3] + [6 if theirs.is_byte(id) else 1 for id in ids[3:]]
    ours = Tokenizer(make_gguf(tmp_path / "a", changes={GGML + key: keys[key] for key in keys}))
    for text in *(text.lstrip() for text in TEXTS), TEXT.read_text(), "a </s><unk>":
        assert ours.encode(text) == [1, *theirs.encode(text)]
        assert ours.decode(theirs.encode(text)) == text

    # A continuation keeps the space that starts its first word.
    word = theirs.piece_to_id("▁the")
    for prompt, chat in ([1], False), (ours.encode("a"), True), (ours.encode("a"), False):
        starts = prefix and (chat or prompt == [1])
        assert ours.reader(prompt, chat=chat).push(word) == ("the" if starts else " the", "")


@pytest.mark.parametrize(
    ("stated", "sampling"),
    [
        ({}, {}),
        ({"do_sample": True}, {"temperature": 1.0, "top_k": 50}),
        ({"temperature": 0.6, "repetition_penalty": 1.05}, {"repetition_penalty": 1.05}),
        (
            {"do_sample": True, "temperature": 0.6, "top_k": -1, "top_p": 0.95, "min_p": None},
            {"temperature": 0.6, "top_k": 0, "top_p": 0.95},
        ),
    ],
)
def test_a_folder_states_its_defaults(folder, stated, sampling):
    (folder / "config.json").write_text(json.dumps({"eos_token_id": 5}))
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [6, 7]} | stated))
    ours = Tokenizer(folder)
    assert ours.sampling == sampling
    assert ours.stop_ids == {5, 6, 7, *ours.encode("<|im_end|>", special=True)}


@pytest.mark.parametrize(
    ("ends", "others"),
    [
        (["<|return|>", "<|call|>"], ["<|end|>", "<|start|>"]),
        (["<|user|>", "<|observation|>"], ["[gMASK]", "<|assistant|>"]),
        (["<|end|>"], ["<|user|>", "<|assistant|>"]),
    ],
)
def test_a_gguf_states_its_defaults(tmp_path, ends, others):
    folder = make_folder(tmp_path, specials=["<s>", "</s>", *ends, *others], eos_token="</s>")
    keys = {"general.sampling.temp": 0.6, "general.sampling.top_k": 20, GGML + "eot_token_id": 9}
    keys |= {"general.sampling.penalty_repeat": 1.1, "general.sampling.penalty_last_n": -1}
    ours = Tokenizer(make_gguf(tmp_path / "a.gguf", folder, keys))
    assert ours.stop_ids == {9, *ours.encode("".join(["</s>", *ends]), special=True)}
    assert vkmoe.Sampling(**ours.sampling) == vkmoe.Sampling(
        temperature=0.6, top_k=20, repetition_penalty=1.1
    )


@pytest.mark.parametrize(
    ("key", "value", "kind", "message"),
    [
        ("pre", "falcon\x1b", vkmoe.UnsupportedError, r"'falcon\\x1b'.*--tokenizer.*tokenizer="),
        ("pre", None, vkmoe.UnsupportedError, "lacks the key tokenizer.ggml.pre.*--tokenizer"),
        ("model", "t5", vkmoe.UnsupportedError, "'t5'.*--tokenizer"),
        ("tokens", None, vkmoe.UnsupportedError, "no vocabulary.*--tokenizer"),
        ("merges", None, vkmoe.UnsupportedError, "lacks the key tokenizer.ggml.merges"),
        ("merges", ["a \x1b"], vkmoe.FileError, "its tokenizer fails"),
        ("tokens", [1, 2], vkmoe.FileError, "tokens must hold only strings"),
        ("token_type", [1], vkmoe.FileError, r"token_type must hold \d+ numbers"),
        ("model", "llama", vkmoe.FileError, r"scores must hold \d+ numbers"),
        ("pre", ["a", "b"], vkmoe.FileError, "pre must hold 1 string"),
        ("eos_token_id", 9999, vkmoe.FileError, "eos_token_id is 9999"),
        ("eos_token_id", float("nan"), vkmoe.FileError, "eos_token_id is nan"),
    ],
)
def test_a_gguf_is_refused_by_name(folder, tmp_path, key, value, kind, message):
    with pytest.raises(kind, match=f"a.gguf: .*{message}") as raised:
        Tokenizer(make_gguf(tmp_path / "a.gguf", folder, {GGML + key: value}))
    assert str(raised.value).isprintable()


def test_a_truncated_gguf_is_refused(folder, tmp_path):
    path = make_gguf(tmp_path / "a.gguf", folder)
    whole = path.read_bytes()
    for size in range(0, len(whole) - 32, 499):
        path.write_bytes(whole[:size])
        with pytest.raises(vkmoe.FileError, match=r"a\.gguf: "):
            Tokenizer(path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("tokenizer.json", b"{}", "its tokenizer fails"),
        ("tokenizer.json", b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        ("tokenizer_config.json", b"[" * 9999, "not valid JSON"),
        ("tokenizer_config.json", "{}".encode("utf-16"), "UTF-8"),
        ("tokenizer_config.json", b'{"chat_template": 5}', "chat_template must be"),
        ("tokenizer_config.json", b'{"added_tokens_decoder": [1]}', "its tokenizer fails"),
        ("generation_config.json", b"[]", "JSON object"),
        ("generation_config.json", b'{"eos_token_id": "2"}', "eos_token_id is '2'"),
        ("generation_config.json", b'{"top_k": NaN}', "top_k is nan"),
        ("generation_config.json", b'{"top_p": 1.5}', "top_p is 1.5.* 0 to 1"),
    ],
    ids=range(10),
)
def test_a_damaged_file_is_named(folder, name, content, message):
    (folder / name).write_bytes(content)
    with pytest.raises(vkmoe.FileError, match=f"{name}: .*{message}"):
        Tokenizer(folder)


def test_a_folder_needs_a_tokenizer_that_decodes_to_bytes(folder, tmp_path):
    with pytest.raises(vkmoe.FileError, match=r"no tokenizer\.json.*--tokenizer"):
        Tokenizer(tmp_path)
    decoder = {"type": "WordPiece", "prefix": "##", "cleanup": True}
    edit(folder / "tokenizer.json", lambda stored: stored.update(decoder=decoder))
    with pytest.raises(vkmoe.UnsupportedError, match="WordPiece"):
        Tokenizer(folder)


def test_files_saved_on_windows_give_the_same_ids(folder):
    clean = Tokenizer(folder).encode_chat(CHAT)
    config = json.loads((folder / "tokenizer_config.json").read_text())
    (folder / "chat_template.jinja").write_text(config["chat_template"])
    for path in folder.iterdir():
        path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert Tokenizer(folder).encode_chat(CHAT) == clean


def test_text_spells_special_tokens_only_if_allowed(tmp_path):
    unflagged = "<\uff5cUser\uff5c>"  # as DeepSeek's files have it
    ours = Tokenizer(make_folder(tmp_path, added=[unflagged]))
    for text in *SPECIALS, unflagged:
        (id,) = ours.encode(text, special=True)
        assert id not in ours.encode(text) and ours.decode(ours.encode(text)) == text
    for text, message in ("a\udcff", "not valid UTF-8"), (b"a", "not bytes"):
        with pytest.raises(vkmoe.ArgumentError, match=message):
            ours.encode(text)


def test_imports_are_light():
    script = """if True:
        import sys, vkmoe
        assert not {"tokenizers", "jinja2", "huggingface_hub"} & set(sys.modules)
        import vkmoe.text
        assert not {"torch", "transformers"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True)
