"""What imagededup and CleanVision find in a folder, with their defaults. For planted_copies.py.

It runs in an environment of its own:

    pip install cleanvision==0.3.7 scikit-learn
    pip install --no-deps imagededup==0.3.3.post2
"""

import json
import os
import sys
from itertools import combinations
from pathlib import Path
from typing import Any
from unittest.mock import Mock

_ISSUES = {"blurred": "blurry", "dark": "dark", "bright": "light", "blank": "low_information"}


def cleanvision(folder: str, issues: list[str]) -> Any:
    from cleanvision import Imagelab

    lab = Imagelab(folder, verbose=False)
    lab.find_issues({issue: {} for issue in issues}, n_jobs=1, verbose=False)
    return lab


def copies(folder: str) -> dict[str, dict[str, list]]:
    # Its hashes need no PyTorch, which the package would import for its network.
    sys.modules["imagededup.methods.cnn"] = sys.modules["imagededup.utils.models"] = Mock()
    from imagededup.methods import PHash

    near = PHash(verbose=False).find_duplicates(folder, recursive=True)
    issues = ["near_duplicates", "exact_duplicates"]
    info = cleanvision(folder, issues).info
    sets = [[os.path.relpath(p, folder) for p in s] for i in issues for s in info[i]["sets"]]
    return {
        "imagededup's PHash": {"pairs": [(a, b) for a, others in near.items() for b in others]},
        "CleanVision": {"pairs": [pair for names in sets for pair in combinations(names, 2)]},
    }


def flaws(folder: str) -> dict[str, dict[str, list]]:
    table = cleanvision(folder, list(_ISSUES.values())).issues
    found = {name: table.index[table[f"is_{issue}_issue"]] for name, issue in _ISSUES.items()}
    return {"CleanVision": {n: [os.path.relpath(p, folder) for p in of] for n, of in found.items()}}


if __name__ == "__main__":
    task, folder, out = sys.argv[1:]
    Path(out).write_text(json.dumps({"copies": copies, "flaws": flaws}[task](folder)))
