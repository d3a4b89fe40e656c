"""Audits in this process, and tiny models with random weights, which need no network."""

import csv
import functools
import json
import tempfile
from pathlib import Path

import numpy as np
import safetensors.numpy
from PIL import Image

from beam_jobs.audit.networks import _DINOV2_PARTS, _WHISPER_PARTS
from beam_jobs.cli import main
from tests.building import IN_PROCESS

_WIDTH = 32
_MODELS = tempfile.TemporaryDirectory(prefix="shardwright-models-")


def audit(out, findings, model, *flags):
    """The exit status. Without a `model`, the real one is used."""
    chosen = ["--model", str(model)] if model else []
    return main(["audit", str(out), str(findings), *chosen, *IN_PROCESS, *flags])


def read_findings(path, finding=None):
    with path.open(newline="", encoding="utf-8") as file:
        return [row for row in csv.DictReader(file) if finding in (None, row["finding"])]


def scene(seed, colour=(128, 128, 128)):
    """Has detail at several scales, as a photo does."""
    rng = np.random.default_rng(seed)
    layers = [
        Image.fromarray(rng.normal(0, level, (side, side)).astype("f")).resize((160, 160), 3)
        for side, level in [(5, 16), (12, 14), (36, 9)]
    ]
    return Image.fromarray((np.sum(layers, 0)[..., None] + colour).clip(0, 255).astype(np.uint8))


@functools.cache
def tiny_model(kind):
    """Its folder. It tells colours and pitches apart, and little else."""
    if kind == "image":
        config = {"model_type": "dinov2", "num_hidden_layers": 1, "num_attention_heads": 2}
        config |= {"patch_size": 42, "layer_norm_eps": 1e-6}
        layer, parts = "encoder.layer.0", _DINOV2_PARTS
        shapes = {
            "embeddings.patch_embeddings.projection.weight": (_WIDTH, 3, 42, 42),
            "embeddings.position_embeddings": (1, 17, _WIDTH),
            "embeddings.cls_token": (1, 1, _WIDTH),
            "layernorm.weight": (_WIDTH,),
        } | {f"{layer}.layer_scale{n}.lambda1": (_WIDTH,) for n in (1, 2)}
    else:
        config = {"model_type": "whisper", "encoder_layers": 1, "encoder_attention_heads": 2}
        config |= {"num_mel_bins": 80}
        layer, parts = "encoder.layers.0", _WHISPER_PARTS
        shapes = {
            "encoder.conv1.weight": (_WIDTH, 80, 3),
            "encoder.conv2.weight": (_WIDTH, _WIDTH, 3),
            "encoder.embed_positions.weight": (1500, _WIDTH),
            "encoder.layer_norm.weight": (_WIDTH,),
        }
    for part, name in parts.items():
        shapes[f"{layer}.{name}.weight"] = (_WIDTH,) * (1 if "norm" in part else 2)
    rng = np.random.default_rng(0)
    weights = {
        name: (rng.normal(0, 0.1, shape) + (len(shape) == 1)).astype("f")
        for name, shape in shapes.items()
    }
    (folder := Path(_MODELS.name, kind)).mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    return folder
