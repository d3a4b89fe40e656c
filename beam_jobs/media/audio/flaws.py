"""Silent, very quiet and clipped sounds: how they are measured, and judged against the rest."""

from collections.abc import Callable

import numpy as np

from readers.media.samples import FULL_SCALE

SILENCE_DB = -80.0

_CLIPPED_RUN_FRAMES = 3
# A sine's top value is up to three times as frequent as the next ones.
_PILE_UP = 4
_VALUES_BELOW = 3
# Under the lower quartile, not the median: one speaker or device in several may be far quieter.
_QUIET_DB = 15.0
_CLIPPED_OVER_USUAL = 3


def measure_clipping(samples: np.ndarray) -> tuple[bool, int]:
    """Whether [frames, channels] are clipped at full scale, and how many are so at any level."""
    # `argmax` would copy a read-only array each time.
    flat = samples.ravel() if samples.flags.writeable else samples.flatten()
    highest, lowest = int(flat.argmax()), int(flat.argmin())
    high, low = flat.item(highest), flat.item(lowest)
    scale = FULL_SCALE if samples.dtype.kind == "i" else 1
    top = scale * (FULL_SCALE - 1) / FULL_SCALE
    if high >= top or low <= -top:
        above, below = samples >= top, samples <= -top
        if high > scale or low < -scale or _has_run(above) or _has_run(below):
            return True, int(np.count_nonzero(above) + np.count_nonzero(below))
    # Nearly every sound reaches its extremes once, and `argmax` is the quickest pass to show it.
    count = 0
    if high > 0 and len(rest := flat[highest + 1 :]) and rest.item(rest.argmax()) == high:
        count += _flat_top(flat, high)
    if low < 0 and len(rest := flat[lowest + 1 :]) and rest.item(rest.argmin()) == low:
        count += _flat_top(flat, low)
    return False, count


def _has_run(pinned: np.ndarray) -> bool:
    for _ in range(_CLIPPED_RUN_FRAMES - 1):
        pinned = pinned[1:] & pinned[:-1]
    return bool(pinned.any())


def _flat_top(flat: np.ndarray, extreme: float) -> int:
    """How many samples have the extreme value, if they pile up there.

    In coarse, looped or periodic sound the extreme recurs too, but no more than the next values.
    """
    count = int(np.count_nonzero(flat == extreme))
    if count < _PILE_UP:
        return 0
    outer = flat[flat > extreme / 2] if extreme > 0 else flat[flat < extreme / 2]
    counts = np.unique(np.abs(outer, dtype=np.float32), return_counts=True)[1]
    next_counts = counts[-1 - _VALUES_BELOW : -1]
    return count if len(next_counts) and count >= _PILE_UP * next_counts.mean() else 0


def find_flaws(column: Callable[[str], np.ndarray]) -> dict[str, np.ndarray]:
    """Silence and clipping at full scale are always findings. The rest must stand out."""
    silent, loudness_db = column("silent").astype(bool), column("loudness_db")
    share = np.nan_to_num(column("clipped_share"))
    is_quiet = is_flat = np.zeros(len(silent), bool)
    under_db = np.zeros(len(silent))
    if not silent.all():
        lower_db, median_db, upper_db = np.quantile(loudness_db[~silent], [0.25, 0.5, 0.75])
        under_db = median_db - loudness_db
        is_quiet = ~silent & (loudness_db < lower_db - max(_QUIET_DB, upper_db - lower_db))
        is_flat = ~silent & ~is_quiet & (share > _CLIPPED_OVER_USUAL * np.median(share[~silent]))
    return {
        "silent": silent.astype(float),
        "quiet": np.where(is_quiet, np.minimum(under_db / -SILENCE_DB, 1), 0),
        "clipped": np.where(is_flat | column("clipped"), np.sqrt(share).clip(0.01, 1), 0),
    }
