"""Untimed: how far losslessly stored images are from a full decode of their sources."""

import json
import os
from pathlib import Path

import cv2
import numpy as np

from ..outputs import read_examples


def compare(folder: str, out: str, result: str) -> None:
    """Writes each image's peak signal-to-noise ratio in dB."""
    ratios_db = []
    for example in read_examples(Path(out)):
        stored = cv2.imdecode(np.frombuffer(example["image"], np.uint8), cv2.IMREAD_COLOR)
        full = cv2.imread(os.path.join(folder, example["source"].decode()))
        assert stored is not None and full is not None
        reference = cv2.resize(full, stored.shape[1::-1], interpolation=cv2.INTER_AREA)
        ratios_db.append(cv2.PSNR(stored, reference))
    Path(result).write_text(json.dumps(ratios_db))
