"""Training a small transformer, with its forward and backward passes compiled."""

import torch
from torch import nn
from torch.nn import functional as F


class Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.before_attention, self.before_mlp = nn.LayerNorm(width), nn.LayerNorm(width)
        self.project, self.join = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        projected = self.project(self.before_attention(x)).unflatten(-1, (3, self.heads, -1))
        seen = F.scaled_dot_product_attention(*projected.permute(2, 0, 3, 1, 4), is_causal=True)
        x = x + self.join(seen.transpose(1, 2).flatten(2))
        return x + self.down(F.gelu(self.up(self.before_mlp(x))))


class LanguageModel(nn.Module):
    def __init__(self, words=2048, length=128, width=256, heads=4, layers=4):
        super().__init__()
        self.words, self.places = nn.Embedding(words, width), nn.Embedding(length, width)
        self.blocks = nn.Sequential(*(Block(width, heads) for _ in range(layers)))
        self.norm, self.scores = nn.LayerNorm(width), nn.Linear(width, words)

    def forward(self, tokens):
        """The loss of guessing each token from those before it."""
        given = tokens[:, :-1]
        x = self.words(given) + self.places(torch.arange(given.shape[1]))
        scores = self.scores(self.norm(self.blocks(x)))
        return F.cross_entropy(scores.flatten(0, 1), tokens[:, 1:].flatten())


def main():
    model = LanguageModel()
    compiled = torch.compile(model, backend="tunewright")
    optimizer = torch.optim.AdamW(model.parameters())
    for step in range(20):
        counting = torch.randint(100, (8, 1)) + torch.arange(129)
        optimizer.zero_grad()
        loss = compiled(counting)
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
