"""Small models with random weights, through `torch.compile`."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional

import tunewright as tw
from tests.integrations.pytorch.compiling import DRAWS, compiled, leaving, relative_error

transformers = pytest.importorskip("transformers")

SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 4, "vocab_size": 50}


def bert(**changes):
    config = transformers.BertConfig(intermediate_size=32, initializer_range=0.3, **SIZES | changes)
    return transformers.BertModel(config)


def gpt2():
    config = transformers.GPT2Config(initializer_range=0.3, bos_token_id=0, eos_token_id=0, **SIZES)
    return transformers.GPT2LMHeadModel(config)


def llama():
    options = {"num_key_value_heads": 2, "intermediate_size": 32, "initializer_range": 0.3}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**options, **SIZES))


def padded():
    mask = torch.ones(2, 6, dtype=torch.long)
    mask[0, :2] = 0
    return {"input_ids": torch.randint(50, (2, 6)), "attention_mask": mask}


def assert_same_gradients(ours, eager):
    scale = max(float(each.grad.abs().max()) for each in eager.parameters())
    for (name, a), b in zip(ours.named_parameters(), eager.parameters(), strict=True):
        torch.testing.assert_close(a.grad, b.grad, rtol=1e-4, atol=1e-5 * scale, msg=name)


@pytest.mark.parametrize(("dtype", "bound"), [(torch.float32, 1e-5), (torch.bfloat16, 3e-2)])
def test_bert_leaves_nothing_to_pytorch(dtype, bound):
    model, batch = bert().to(dtype).eval(), padded()
    with torch.inference_mode(), leaving():
        ours, eager = compiled(model, fullgraph=True)(**batch), model(**batch)
    assert relative_error(ours.last_hidden_state, eager.last_hidden_state) < bound
    assert relative_error(ours.pooler_output, eager.pooler_output) < bound


@pytest.mark.parametrize("make", [gpt2, llama])
@pytest.mark.slow
def test_a_decoder_goes_on_from_its_cache(make):
    model, batch = make().eval(), padded()
    mask = functional.pad(batch["attention_mask"], (0, 1), value=1)

    def decode(run):
        first = run(**batch, use_cache=True)
        token, cache = batch["input_ids"][:, :1], first.past_key_values
        second = run(input_ids=token, attention_mask=mask, past_key_values=cache)
        return first.logits, second.logits, cache.layers[0].keys

    with torch.no_grad(), leaving():
        for ours, eager in zip(decode(compiled(model, fullgraph=True)), decode(model), strict=True):
            assert relative_error(ours, eager) < 1e-5


@pytest.mark.slow
def test_training_with_dropout_and_tied_weights_has_eagers_gradients():
    eager, batch = gpt2(), padded()
    ours = copy.deepcopy(eager)
    labels = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)

    def step(model):
        torch.manual_seed(1)
        loss = model(**batch, labels=labels).loss
        loss.backward()
        return loss

    with leaving(*DRAWS) as plans:
        assert relative_error(step(compiled(ours)), step(eager)) < 1e-5
    assert {plan.name for plan in plans} == {"forward", "backward"}
    assert_same_gradients(ours, eager)


@pytest.mark.slow
def test_grouped_query_attention_has_eagers_gradients():
    eager, tokens = llama(), padded()["input_ids"]
    ours = copy.deepcopy(eager)
    with leaving():
        for model in (compiled(ours, "interpreter"), eager):
            model(input_ids=tokens, labels=tokens).loss.backward()
    assert_same_gradients(ours, eager)


@pytest.mark.parametrize(
    "optimizer",
    [
        lambda weights: torch.optim.AdamW(weights, lr=0.1),
        lambda weights: torch.optim.Adam(weights, lr=0.1, foreach=True),
        lambda weights: torch.optim.SGD(weights, lr=0.1, momentum=0.9),
    ],
    ids=["adamw", "foreach", "momentum"],
)
def test_steps_change_weights_and_running_statistics_as_in_eager(optimizer):
    eager = nn.Sequential(nn.Linear(5, 4, bias=False), nn.BatchNorm1d(4), nn.GroupNorm(1, 4))
    ours, x, y = copy.deepcopy(eager), torch.randn(8, 5), torch.randint(4, (8,))

    def train(model, wrap):
        chosen = optimizer(model.parameters())
        loss, step = wrap(lambda: functional.cross_entropy(model(x), y)), wrap(chosen.step)
        for _ in range(2):
            chosen.zero_grad()
            loss().backward()
            step()

    with leaving():
        train(ours, lambda function: compiled(function, "interpreter"))
    train(eager, lambda function: function)
    torch.testing.assert_close(ours.state_dict(), eager.state_dict(), rtol=1e-4, atol=1e-5)


def test_autocast_trains_in_bfloat16():
    eager = nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 4))
    ours, x = copy.deepcopy(eager), torch.randn(6, 8)
    with leaving():
        with torch.autocast("cpu"):
            results = compiled(ours)(x), eager(x)
        for each in results:
            each.float().square().sum().backward()
    assert results[0].dtype == torch.bfloat16
    assert relative_error(*results) < 1e-2
    for a, b in zip(ours.parameters(), eager.parameters(), strict=True):
        assert relative_error(a.grad, b.grad) < 2e-2


@pytest.mark.slow
def test_more_layers_need_no_more_kernels():
    def kernels(layers):
        with torch.no_grad(), leaving() as plans:
            compiled(bert(num_hidden_layers=layers).eval(), "interpreter")(**padded())
        return len(plans[0].kernels)

    assert kernels(5) <= kernels(3)


def test_a_model_is_tuned_once(empty_cache):
    model = nn.Sequential(*(m for _ in range(4) for m in (nn.Linear(64, 64), nn.GELU())))
    x, before = torch.randn(32, 64), tw.stats()
    with torch.no_grad(), tw.settings(tune="explore", budget=1.0):
        assert relative_error(compiled(model)(x), model(x)) < 1e-5
        tuned = tw.stats()
        torch._dynamo.reset()
        with leaving() as plans:
            assert relative_error(compiled(model)(x), model(x)) < 1e-5
    assert tuned.trials > before.trials
    assert tw.stats().trials == tuned.trials
    assert sum(kernel.launches for kernel in plans[0].kernels) > len(plans[0].kernels)
