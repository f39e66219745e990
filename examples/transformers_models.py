"""Pretrained transformers under `torch.compile(model, backend="tunewright")`."""

import torch
import transformers

import tunewright as tw

MINILM, GPT2 = "sentence-transformers/all-MiniLM-L6-v2", "openai-community/gpt2"
SENTENCES = ["A compiler turns source into machine code.", "Rain is expected after lunch."]


def run(model, inputs, output):
    compiled = torch.compile(model, backend="tunewright")
    with tw.pytorch.plans() as plans:
        result = getattr(compiled(**inputs), output)
    expected = getattr(model(**inputs), output)
    kernels, left = sum(len(p.kernels) for p in plans), sum(len(p.fallbacks) for p in plans)
    error = (result - expected).norm() / expected.norm()
    print(f"{kernels} kernels, {left} ops left to PyTorch, relative error {error:.1e}")
    return result


@torch.no_grad()
def main():
    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM)
    inputs = tokenizer(SENTENCES, padding=True, return_tensors="pt")
    states = run(transformers.AutoModel.from_pretrained(MINILM), inputs, "last_hidden_state")
    meanings = (states * inputs["attention_mask"][..., None]).sum(1)
    print(f"similarity {torch.cosine_similarity(*meanings, dim=0):.2f}")

    tokenizer = transformers.AutoTokenizer.from_pretrained(GPT2)
    inputs = tokenizer("One, two, three,", return_tensors="pt")
    logits = run(transformers.AutoModelForCausalLM.from_pretrained(GPT2), inputs, "logits")
    print(f"next word:{tokenizer.decode(logits[0, -1].argmax())}")


if __name__ == "__main__":
    main()
