"""The PyTorch examples run from end to end, on small models with random weights."""

import re
from functools import partial
from types import SimpleNamespace

import pytest
import torch
import transformers

from examples import resnet, training, transformers_models

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def fresh_captures():
    torch._dynamo.reset()
    torch.manual_seed(0)


def numbers_after(label, text):
    return [float(number) for number in re.findall(rf"{label} (\S+)", text)]


def test_training_lowers_the_loss(monkeypatch, capsys):
    small = partial(training.LanguageModel, words=256, width=32, heads=2, layers=1)
    monkeypatch.setattr(training, "LanguageModel", small)
    training.main()
    first, *_, last = numbers_after("loss", capsys.readouterr().out)
    assert last < first - 0.1


def test_resnet_agrees_with_eager(monkeypatch, capsys):
    monkeypatch.setattr(resnet, "pretrained", lambda: resnet.ResNet18(4, 10).eval())
    resnet.main()
    (error,) = numbers_after("relative error", capsys.readouterr().out)
    assert error < 1e-5


class Letters:
    """A tokenizer."""

    def __call__(self, texts, **_):
        rows = [texts] if isinstance(texts, str) else texts
        tokens = torch.tensor([list(row[:16].encode()) for row in rows])
        return {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}

    def decode(self, token):
        return chr(token)


def test_transformers_agree_with_eager(monkeypatch, capsys):
    sizes = {"vocab_size": 128, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    stand_ins = {
        "AutoTokenizer": Letters(),
        "AutoModel": transformers.BertModel(transformers.BertConfig(**sizes)).eval(),
        "AutoModelForCausalLM": transformers.GPT2LMHeadModel(
            transformers.GPT2Config(**sizes)
        ).eval(),
    }
    hub = {
        name: SimpleNamespace(from_pretrained=lambda _, made=made: made)
        for name, made in stand_ins.items()
    }
    monkeypatch.setattr(transformers_models, "transformers", SimpleNamespace(**hub))
    transformers_models.main()
    errors = numbers_after("relative error", capsys.readouterr().out)
    assert len(errors) == 2 and max(errors) < 1e-5
