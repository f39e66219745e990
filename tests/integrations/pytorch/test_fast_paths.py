import pytest
import torch

import tunewright as tw

PADDING = torch.arange(6) >= torch.tensor([[6], [4]])
CAUSAL = torch.ones(6, 6, dtype=torch.bool).triu(1)


@torch.no_grad()
def check(function):
    x = torch.randn(2, 6, 16)
    with tw.pytorch.plans() as plans:
        result = torch.compile(function, backend="tunewright", options={"device": "interpreter"})(x)
    torch.testing.assert_close(result, function(x))
    assert plans and not any(plan.fallbacks for plan in plans)


@pytest.mark.parametrize(("activation", "norm_first"), [("relu", False), ("gelu", True)])
def test_an_encoder_layer(activation, norm_first):
    layer = torch.nn.TransformerEncoderLayer(
        16, 2, 32, activation=activation, norm_first=norm_first, batch_first=True
    ).eval()
    masks = (None, None), (CAUSAL, None), (None, PADDING), (CAUSAL, PADDING)
    check(lambda x: [layer(x, *pair) for pair in masks])


def test_attention_and_its_weights():
    layer = torch.nn.MultiheadAttention(16, 2, batch_first=True).eval()
    options = [
        {"key_padding_mask": PADDING},
        {"attn_mask": CAUSAL, "average_attn_weights": False},
    ]
    check(lambda x: [layer(x, x, x, need_weights=False)[0], [layer(x, x, x, **o) for o in options]])
