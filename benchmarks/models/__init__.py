"""PyTorch models beside eager, the default back end and ONNX Runtime."""
