"""ResNet-18 under `torch.compile(model, backend="tunewright")`, with pretrained weights.

    python examples/resnet.py

It needs `torch`, `safetensors` and `huggingface_hub`, and fetches 47 MB of weights once.
"""

import time

import torch
from torch import nn

import tunewright as tw

WEIGHTS = "timm/resnet18.a1_in1k"


class Block(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Identity()
        if stride > 1:
            shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False)
            self.downsample = nn.Sequential(shortcut, nn.BatchNorm2d(outputs))

    def forward(self, x):
        y = self.bn1(self.conv1(x)).relu_()
        y = self.bn2(self.conv2(y))
        y += self.downsample(x)
        return y.relu_()


class ResNet18(nn.Module):
    """Its attributes have the names that the stored weights use."""

    def __init__(self, width=64, classes=1000):
        super().__init__()
        self.conv1 = nn.Conv2d(3, width, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Block(n // stride, n, stride), Block(n, n, 1))
            for n, stride in ((width, 1), (2 * width, 2), (4 * width, 2), (8 * width, 2))
        )
        self.pool = nn.AdaptiveAvgPool2d(1)
        self.fc = nn.Linear(8 * width, classes)

    def forward(self, x):
        x = self.maxpool(self.bn1(self.conv1(x)).relu_())
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(self.pool(x).flatten(1))


def pretrained():
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    model = ResNet18()
    model.load_state_dict(load_file(hf_hub_download(WEIGHTS, "model.safetensors")))
    return model.eval()


def milliseconds(model, image):
    times = []
    for _ in range(20):
        started = time.perf_counter()
        model(image)
        times.append(time.perf_counter() - started)
    return 1e3 * min(times)


@torch.no_grad()
def main():
    model, image = pretrained(), torch.randn(1, 3, 224, 224)
    compiled = torch.compile(model, backend="tunewright")
    with tw.pytorch.plans() as plans:
        scores = compiled(image)
    expected = model(image)
    (plan,) = plans
    print(f"{len(plan.kernels)} kernels, and {len(plan.fallbacks)} ops left to PyTorch")
    print(f"relative error {(scores - expected).norm() / expected.norm():.1e}")
    print(f"eager      {milliseconds(model, image):.1f} ms")
    print(f"tunewright {milliseconds(compiled, image):.1f} ms")


if __name__ == "__main__":
    main()
