"""Blank, dark, bright and blurred pictures, each judged against the rest of its dataset."""

from collections.abc import Callable

import numpy as np

# For a normal distribution, this many median deviations are three standard ones.
_DEVIATIONS = 4.5
_BLANK_LEVELS = 2.5
# Added to a distance from black or white, so that a few levels do not make a large ratio.
_MARGIN_LEVELS = 5


def find_flaws(column: Callable[[str], np.ndarray]) -> dict[str, np.ndarray]:
    """A picture has at most one: a blank or dark one also lacks detail, which is no news."""
    brightness, highlight, contrast, sharpness = (
        column(name) for name in ("brightness", "highlight", "contrast", "sharpness")
    )
    # The rows of a format 1 catalog have none of these measures.
    rest = highlight > 0
    scores = {"blank": np.zeros_like(contrast)}
    if rest.any():
        limit = min(_BLANK_LEVELS, np.percentile(contrast[rest], 75) / 4)
        found = rest & (contrast < limit)
        scores["blank"][found] = 1 - contrast[found] / limit
        rest &= ~found
    # What a flawed picture lacks: below this share of the usual, and this much in any dataset.
    for name, values, share, most in [
        ("dark", highlight + _MARGIN_LEVELS, 0.38, 100),
        ("bright", 255 + _MARGIN_LEVELS - brightness, 0.47, 80),
        ("blurred", sharpness + 0.01, 0.33, 0.7),
    ]:
        scores[name] = np.zeros_like(values)
        if rest.any():
            usual = np.median(values[rest])
            spread = np.median(abs(np.log(values[rest] / usual)))
            found = rest & (values < min(most, usual * min(share, np.exp(-_DEVIATIONS * spread))))
            scores[name][found] = 1 - values[found] / usual
            rest &= ~found
    return scores
