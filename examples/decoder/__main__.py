"""Answers a prompt with a Llama-family model."""

import argparse
import sys
from itertools import islice, takewhile
from time import perf_counter

from .checkpoint import CheckpointError, locate
from .generation import CacheFullError, Decoder
from .text import Text

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m examples.decoder", description=__doc__)
    parser.add_argument("prompt")
    parser.add_argument("--model", default=MODEL, help=f"a folder or a hub name (default: {MODEL})")
    parser.add_argument("--tokens", type=int, default=256, help="the most to write (default: 256)")
    parser.add_argument("--capacity", type=int, help="tokens in the cache (default: the model's)")
    parser.add_argument("--raw", action="store_true", help="continue the text, without a chat")
    options = parser.parse_args(arguments)
    if options.tokens < 1:
        parser.error("--tokens must be at least 1")
    try:
        answer(options)
    except (CheckpointError, CacheFullError, ValueError) as error:
        sys.exit(f"error: {error}")


def answer(options: argparse.Namespace) -> None:
    folder = locate(options.model)
    times = [perf_counter()]
    decoder, text = Decoder(folder, options.capacity), Text(folder)
    prompt = text.encode(options.prompt) if options.raw else text.encode_chat(options.prompt)
    tokens = islice(decoder.generate(prompt), options.tokens)
    stop = decoder.config.stop_tokens
    try:
        for piece in text.decode(takewhile(lambda token: token not in stop, tokens)):
            print(piece, end="", flush=True)
            times.append(perf_counter())
    finally:
        print()
    if len(times) > 2:
        first, rate = times[1] - times[0], (len(times) - 2) / (times[-1] - times[1])
        print(f"The first token took {first:.2f} s, then {rate:.0f} a second.", file=sys.stderr)


if __name__ == "__main__":
    main()
