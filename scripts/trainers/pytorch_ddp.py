"""Trains an image classifier with DDP. Run again, on any number of ranks, it resumes exactly.

torchrun --nproc-per-node 2 -m scripts.trainers.pytorch_ddp OUT FOLDER
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist

from readers import open_dataset

from .pytorch import SmallClassifier

AUGMENT = {"crop": "random_resized", "flip": True}


def parse_arguments(description: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("dataset")
    parser.add_argument("folder", type=Path, help="for the checkpoint")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=32, help="of all ranks together")
    parser.add_argument("--image-size", type=int, default=224)
    parser.add_argument("--save-every", type=int, default=100, metavar="STEPS")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments(__doc__)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.get_device_module(device).set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group()

    data, batch_size = open_dataset(args.dataset), args.batch_size // dist.get_world_size()
    reading = {"supervised": True, "normalize": "imagenet", "image_size": args.image_size}
    loader = data.torch_loader("train", batch_size, device=device, **reading, **AUGMENT)
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(SmallClassifier(data).to(device))
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)

    parts, last = (
        {"model": model, "optimizer": optimizer, "loader": loader},
        args.folder / "last.pt",
    )
    if last.exists():
        for name, state in torch.load(last, map_location="cpu").items():
            parts[name].load_state_dict(state)

    def save() -> None:
        if dist.get_rank() == 0:
            args.folder.mkdir(parents=True, exist_ok=True)
            torch.save({name: part.state_dict() for name, part in parts.items()}, f"{last}.new")
            os.replace(f"{last}.new", last)

    for _ in range(loader.epoch, args.epochs):
        for step, (images, labels) in enumerate(loader, 1):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
            if step % args.save_every == 0:
                save()
        save()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
