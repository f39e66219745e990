"""The decoder's benchmark, on a tiny model."""

import argparse

import gguf
import numpy as np
import pytest

from benchmarks.megakernel import decoder
from benchmarks.megakernel.decoder_llama_cpp import LlamaCpp
from tests.examples.test_decoder import write_model


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path, num_hidden_layers=1)


@pytest.mark.slow
def test_it_checks_tokens_and_notes_a_missing_peer(model, tmp_path):
    parser = argparse.ArgumentParser()
    decoder.add_arguments(parser)
    words = ["--model", str(tmp_path), "--llama-cpp", str(tmp_path)]
    report, data = decoder.measure(parser.parse_args(words, argparse.Namespace(rounds=1)))
    assert data["rows"][decoder.OURS]["same_prompts"] == 3
    assert (data["each_token"]["launches"], data["each_token"]["compiles"]) == (1, 0)
    assert "Left out: llama.cpp, bfloat16 (llama-bench was not found" in report


def test_the_conversion_pairs_the_rows_that_rotate_together(model, tmp_path):
    LlamaCpp(tmp_path, tmp_path, "float16", tmp_path)
    tensors = {t.name: t.data for t in gguf.GGUFReader(tmp_path / "float16.gguf").tensors}
    keys = model.model.layers[0].self_attn.k_proj.weight.detach().numpy().astype(np.float16)
    np.testing.assert_array_equal(tensors["blk.0.attn_k.weight"][12:16], keys[[12, 18, 13, 19]])
