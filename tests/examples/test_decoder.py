"""The decoder against transformers' Llama, on tiny models with random weights."""

import json
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM

import tunewright as tw
from examples.decoder.__main__ import main
from examples.decoder.checkpoint import CheckpointError, locate, read_config
from examples.decoder.generation import BLOCK, CacheFullError, Decoder
from examples.decoder.text import Text
from tests.harnesses import manual

TOKENS = np.random.default_rng(0).integers(0, 256, 150).tolist()
TEMPLATE = "{{ bos_token }}{{ messages[0].content }}{{ '>' if add_generation_prompt }}"


def write_model(folder, dtype=torch.bfloat16, shard="1GB", **changes):
    """Gives the same model in float32."""
    sizes = {"hidden_size": 72, "intermediate_size": 100, "num_hidden_layers": 3}
    heads = {"num_attention_heads": 6, "num_key_value_heads": 2, "tie_word_embeddings": True}
    config = LlamaConfig(
        vocab_size=256,
        max_position_embeddings=160,
        initializer_range=0.2,
        rope_parameters={"rope_type": "default", "rope_theta": 500.0},
        rms_norm_eps=1e-3,
        eos_token_id=None,
        **sizes | heads | changes,
    )
    torch.manual_seed(0)
    model = LlamaForCausalLM(config)
    for name, parameter in model.named_parameters():
        if "norm" in name:
            torch.nn.init.uniform_(parameter, 0.5, 1.5)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard)
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: n for n, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"chat_template": TEMPLATE, "bos_token": {"content": "<"}}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32)


def logits_of(reference, tokens):
    with torch.no_grad():
        return reference(torch.tensor([tokens])).logits[0].numpy()


def greedy(reference, prompt, count):
    output = reference.generate(torch.tensor([prompt]), max_new_tokens=count, do_sample=False)
    return output[0, len(prompt) :].tolist()


def assert_close(logits, expected):
    np.testing.assert_allclose(logits, expected, atol=2e-4, strict=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("model")


@pytest.fixture(scope="module", autouse=True)
def reference(folder):
    return write_model(folder)


@pytest.fixture
def copy(folder, tmp_path):
    return Path(shutil.copytree(folder, tmp_path / "copy"))


def change_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_each_position_is_one_launch_of_one_trace(folder, reference, monkeypatch):
    decoder, expected = Decoder(folder), logits_of(reference, TOKENS)
    assert_close(decoder.feed(TOKENS[:1]), expected[0])
    monkeypatch.setattr("tunewright.graph.variants.Variants.compile", None)
    before = tw.stats()
    for token, logits in zip(TOKENS[1:], expected[1:], strict=True):
        assert_close(decoder.feed([token]), logits)
    after = tw.stats()
    assert after.launches - before.launches == len(TOKENS) - 1
    assert after[:4] == before[:4]
    assert after.fallbacks == before.fallbacks


def test_prompts_of_any_length_and_a_rewind(folder, reference):
    decoder, expected = Decoder(folder, len(TOKENS)), logits_of(reference, TOKENS)
    for count in (3, BLOCK, BLOCK + 2, 17):  # The last one's padding passes the capacity.
        end = decoder.position + count
        assert_close(decoder.feed(TOKENS[decoder.position : end]), expected[end - 1])
    assert decoder.position == decoder.capacity
    decoder.position = 20
    assert_close(decoder.feed([7]), logits_of(reference, [*TOKENS[:20], 7])[-1])


@pytest.mark.parametrize("position", [-3, 4])
def test_the_position_stays_within_the_text(folder, position):
    decoder = Decoder(folder)
    decoder.feed(TOKENS[:3])
    with pytest.raises(ValueError, match="from 0 to 3"):
        decoder.position = position
    assert decoder.position == 3


def test_a_mistyped_path_is_not_taken_for_a_name(tmp_path):
    with pytest.raises(CheckpointError, match="there is no folder"):
        locate(tmp_path / "absent")


def test_the_cache_is_not_read_beyond_the_position(folder, reference):
    decoder = Decoder(folder)
    for cache in decoder.model.keys + decoder.model.values:
        cache.fill(np.nan)
    assert list(islice(decoder.generate(TOKENS[:9]), 32)) == greedy(reference, TOKENS[:9], 32)
    assert np.isnan(decoder.model.keys[0][:, 9 + 32 :]).all()


@pytest.mark.parametrize(
    "changes",
    [
        {"tie_word_embeddings": False, "shard": "60KB", "num_key_value_heads": 1, "head_dim": 20},
        {"dtype": torch.float16, "num_key_value_heads": 6, "num_hidden_layers": 1},
    ],
    ids=["untied-sharded-one-kv-head", "float16-ungrouped"],
)
def test_other_forms_of_the_model(tmp_path, changes):
    expected = logits_of(write_model(tmp_path, **changes), TOKENS[:21])
    assert (tmp_path / "model.safetensors").exists() == ("shard" not in changes)
    decoder = Decoder(tmp_path)
    assert_close(decoder.feed(TOKENS[:20]), expected[19])
    assert_close(decoder.feed(TOKENS[20:21]), expected[20])


def test_bad_tokens_and_a_full_cache_lose_nothing(folder, reference):
    decoder = Decoder(folder, 4)
    decoder.feed(TOKENS[:3])
    with pytest.raises(CacheFullError, match="holds 4 tokens, and 5 are needed"):
        decoder.feed([1, 2])
    for tokens, error in [([], "no tokens"), ([256], "256 is not"), ([-1], "-1 is not")]:
        with pytest.raises(ValueError, match=error):
            decoder.feed(tokens)
    with pytest.raises(TypeError, match="integer"):
        decoder.feed([1.5])
    assert_close(decoder.feed(TOKENS[3:4]), logits_of(reference, TOKENS[:4])[-1])
    with pytest.raises(ValueError, match="from 1 to 160"):
        Decoder(folder, 161)


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"model_type": "gpt2"}, "model_type='gpt2'; only 'llama'"),
        ({"attention_bias": True}, "attention_bias"),
        ({"mlp_bias": True}, "mlp_bias"),
        ({"hidden_act": "gelu"}, "hidden_act"),
        ({"rope_parameters": {"rope_type": "llama3"}}, "rope_type='llama3'"),
        ({"rope_scaling": {"type": "linear", "factor": 2}}, "rope_type='linear'"),
        ({"hidden_size": None}, "does not give 'hidden_size'"),
        ({"num_key_value_heads": 4}, "6 heads cannot share 4"),
        ({"intermediate_size": 99}, r"gate_proj.weight has the shape \(100, 72\)"),
        ({"tie_word_embeddings": False}, "lack lm_head.weight"),
        ({"num_hidden_layers": 2}, "no use for model.layers.2"),
    ],
)
def test_a_config_that_is_not_implemented_or_does_not_fit(copy, changes, error):
    change_config(copy, **changes)
    with pytest.raises(CheckpointError, match=error):
        Decoder(copy)


def test_the_older_spelling_of_the_rotary_base(copy):
    change_config(copy, rope_parameters=None, rope_scaling=None, rope_theta=123)
    assert read_config(copy).rope_base == 123


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer.json"])
@pytest.mark.parametrize("is_missing", [True, False], ids=["missing", "cut-short"])
def test_a_bad_file_is_named(copy, name, is_missing):
    path = copy / name
    path.unlink() if is_missing else path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(SystemExit, match=f"error: cannot read .*{name}"):
        main(["Hello", "--model", str(copy)])


def test_a_name_that_is_no_folder_goes_to_the_hub(folder, monkeypatch):
    def download(name, **_):
        if name != "maker/model":
            raise FileNotFoundError("no such repository")
        return str(folder)

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    assert locate("maker/model") == folder
    with pytest.raises(CheckpointError, match=r"maker/typo is no folder.*no such repository"):
        locate("maker/typo")


def test_the_manuals_examples_run(folder, monkeypatch, capsys):
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: str(folder))
    (example,), names = manual.blocks("py"), {}
    exec(example, names)
    assert names["logits"].shape == (256,)
    for words in manual.commands("python", "-m", "examples.decoder"):
        main([word.replace("path/to/folder", str(folder)) for word in (*words[3:], "--tokens=3")])
    assert capsys.readouterr().err.count("The first token took") == 2


def test_text_in_and_out(copy):
    text = Text(copy)
    assert text.encode_chat("{{ é }}") == text.encode("<{{ é }}>")
    assert list(text.decode(text.encode("aé"))) == ["a", "", "é"]
    (copy / "tokenizer_config.json").write_text("{}")
    with pytest.raises(CheckpointError, match="no chat template"):
        text.encode_chat("Hello")


def test_the_command_stops_at_an_end_token_and_needs_no_pytorch(copy, reference):
    text = Text(copy)
    tokens = greedy(reference, text.encode("<Hello there>"), 12)
    (copy / "generation_config.json").write_text(json.dumps({"eos_token_id": [tokens[-1]]}))
    expected = "".join(text.decode(tokens[: tokens.index(tokens[-1])]))
    assert expected
    script = "import sys, runpy; sys.modules['torch'] = None; runpy.run_module('examples.decoder', "
    command = [sys.executable, "-X", "utf8", "-c", script + "run_name='__main__')", "Hello there"]
    root = Path(__file__).parents[2]
    done = subprocess.run([*command, "--model", copy], cwd=root, capture_output=True, check=True)
    assert done.stdout.decode() == expected + "\n"
