"""Trains a classifier in PyTorch, with no TensorFlow: python -m scripts.trainers.pytorch OUT"""

import argparse
from typing import Any

import torch
from torch import nn

from readers import Dataset, open_dataset


class SmallClassifier(nn.Module):
    def __init__(self, data: Dataset) -> None:
        super().__init__()
        self._log_mel = data.features.get("log_mel")
        channels = self._log_mel["bins"] if self._log_mel else data.features[data.kind]["channels"]
        layer, size, stride = (nn.Conv2d, 3, 2) if data.kind == "image" else (nn.Conv1d, 33, 4)
        self.layers = nn.Sequential(
            layer(channels, 32, size, stride, size // 2),
            nn.ReLU(),
            layer(32, 64, size, stride, size // 2),
            nn.ReLU(),
            nn.Flatten(2),
            nn.AdaptiveMaxPool1d(1),
            nn.Flatten(),
            nn.Linear(64, len(data.classes)),
        )

    def forward(self, x: Any) -> Any:
        if self._log_mel:  # [batch, frames, bins]
            return self.layers(x.transpose(1, 2))
        return self.layers(x[:, None] if x.ndim == 2 else x)  # Mono audio has no axis of channels.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=32)
    args = parser.parse_args()

    data = open_dataset(args.dataset)
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = SmallClassifier(data).to(device)
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    weights = torch.tensor(list(data.class_weights("balanced").values()), device=device)

    options = {"supervised": True, "normalize": True, "device": device}
    train = data.torch_loader("train", args.batch_size, **options)
    for _ in range(args.epochs):
        for x, y in train:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), y, weights).backward()
            optimizer.step()

    with torch.no_grad():
        test = data.torch_loader("test", args.batch_size, **options)
        right = sum((model(x).argmax(1) == y).sum().item() for x, y in test)
    print(f"test accuracy {right / data.num_examples('test'):.6f}")


if __name__ == "__main__":
    main()
