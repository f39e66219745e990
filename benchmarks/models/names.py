"""The workloads and contestants, for those who must not import PyTorch."""

SCORED = ["minilm-8x128", "minilm-1x16", "gpt2-1x128", "resnet18-1"]
WORKLOADS = [*SCORED, "training-8x128"]
OURS, FROZEN, EAGER, DEFAULT, ONNX = CONTESTANTS = (
    "tunewright",
    "frozen",
    "eager",
    "default",
    "onnxruntime",
)


def takes_part(contestant: str, workload: str) -> bool:
    if contestant == ONNX:
        return workload.startswith("minilm")
    return contestant != FROZEN or workload in SCORED
