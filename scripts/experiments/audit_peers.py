"""Other tools and models, for planted_audit.py: audit_peers.py TASK ANSWER.json < QUESTION.json

It runs in an environment of its own: pip install cleanlab imagededup timm
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

# imagededup's own network, with weights that the Hugging Face hub has.
_MOBILENET = "timm/mobilenetv3_small_100.lamb_in1k"


def copies(folder: str) -> dict[str, Any]:
    """Its defaults are a distance of 10 and a similarity of 0.9."""
    import timm
    from imagededup.methods import CNN, PHash
    from imagededup.utils.models import CustomModel, MobilenetV3

    def pairs(found: dict[str, list[str]]) -> list[tuple[str, str]]:
        return [(one, other) for one, others in found.items() for other in others]

    hashed = PHash(verbose=False).find_duplicates(folder, recursive=True)
    answer = {"imagededup, PHash": pairs(hashed)}
    network = timm.create_model(f"hf_hub:{_MOBILENET}", pretrained=True, num_classes=0).eval()
    # As imagededup cuts it: after the pooling.
    network.forward_head = lambda features: features.mean((2, 3))
    cnn = CNN(False, CustomModel(_MOBILENET, network, MobilenetV3.transform))
    encodings = cnn.encode_images(folder, recursive=True)
    for least in (0.8, 0.85, 0.9, 0.95):
        found = cnn.find_duplicates(encoding_map=encodings, min_similarity_threshold=least)
        answer[f"imagededup, CNN at {least}"] = pairs(found)
    return answer


def labels(vectors: list[list[float]], labels: list[list[int]]) -> dict[str, Any]:
    """cleanlab has no model, so it is given the audit's embeddings, and two classifiers."""
    from cleanlab.filter import find_label_issues
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_predict
    from sklearn.neighbors import KNeighborsClassifier

    answer: dict[str, Any] = {}
    for name, model in [
        ("logistic regression", LogisticRegression(max_iter=200)),
        ("10 neighbours", KNeighborsClassifier(10, metric="cosine")),
    ]:
        for given in map(np.array, labels):
            folds = StratifiedKFold(5, shuffle=True, random_state=0)
            chances = cross_val_predict(
                model, np.array(vectors, "f"), given, cv=folds, method="predict_proba"
            )
            rows = np.flatnonzero(find_label_issues(given, chances, n_jobs=1))
            found = np.stack([rows, chances[rows].argmax(1)], 1).tolist()
            answer.setdefault(f"cleanlab, {name}", []).append(found)
    return answer


def embed(model: str, files: list[str]) -> list[list[float]]:
    import timm
    import torch
    from PIL import Image

    network = timm.create_model(f"hf_hub:{model}", pretrained=True, num_classes=0).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    started = time.process_time()
    with torch.inference_mode():
        vectors = [network(prepare(Image.open(f).convert("RGB"))[None])[0].tolist() for f in files]
    each_ms = 1000 * (time.process_time() - started) / len(files)
    print(f"{model}: {each_ms:.0f} ms of CPU time for each")
    return vectors


if __name__ == "__main__":
    tasks: dict[str, Any] = {"copies": copies, "labels": labels, "embed": embed}
    Path(sys.argv[2]).write_text(json.dumps(tasks[sys.argv[1]](**json.load(sys.stdin))))
