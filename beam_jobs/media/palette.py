"""One set of colours for charts, legends and masks."""

import colorsys

ACCENT, MUTED = "#2f6fb7", "#aab4c0"

_FIRST = [
    *(ACCENT, "#f28e2b", "#3fa34d", "#e15759", "#8e6bbf", "#35b8c4"),
    *("#edc948", "#ee82b8", "#9c6b4f", "#a5cf4f", "#1f3d7a", "#8c1d4f"),
]


def colour(number: int) -> str:
    if number < len(_FIRST):
        return _FIRST[number]
    # Steps of the golden ratio keep neighbouring hues far apart.
    parts = colorsys.hsv_to_rgb(number * 0.618034 % 1, 0.9 - number % 3 * 0.2, 1 - number % 2 * 0.3)
    return "#" + bytes(round(part * 255) for part in parts).hex()
