"""The reader's face for PyTorch."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "torch_loader needs PyTorch: pip install torch. Without it, batches gives NumPy arrays.",
        name=error.name,
    ) from error
