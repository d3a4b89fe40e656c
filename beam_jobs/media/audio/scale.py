"""Float samples that are not on the scale of ±1, as when a program forgets to divide.

They are divided by 32,768 if most lie beyond ±1, and they are whole numbers or pass ±64. Past twice
that scale the file is rejected.
"""

import dataclasses

import numpy as np

from beam_jobs.errors import Rejected
from beam_jobs.media.audio.recording import Recording
from beam_jobs.model import Remark
from readers.media.samples import FULL_SCALE

# No mix has so much headroom: 36 dB.
_LOUDEST = 64
_OVERLOUD_SHARE = 0.01
_FEWEST_SAMPLES = 16


def on_unit_scale(recording: Recording) -> Recording:
    """For a recording of floats, which is read once to learn its scale."""
    peak, sounding, beyond, is_whole = 0.0, 0, 0, True
    for block in recording.blocks(0):
        levels = np.abs(block)
        sounding += int(np.count_nonzero(levels))
        if (top := float(levels.max(initial=0))) > 1:
            peak, beyond = max(peak, top), beyond + int(np.count_nonzero(levels > 1))
        is_whole = is_whole and np.array_equal(levels[::7], np.rint(levels[::7]))
    if 2 * beyond <= max(sounding, _FEWEST_SAMPLES) or not (is_whole or peak > _LOUDEST):
        if beyond > _OVERLOUD_SHARE * sounding:
            recording.remarks.add(Remark.overloud)
        return recording
    # Filters overshoot a little.
    if peak > 2 * FULL_SCALE:
        raise Rejected(
            f"unsupported: its float samples reach {peak:,.0f}, where full scale is 1, or 32,768 "
            "if they were 16-bit. Divide them by their own full scale"
        )
    return dataclasses.replace(
        recording,
        blocks=lambda first: (block / FULL_SCALE for block in recording.blocks(first)),
        remarks={*recording.remarks, Remark.rescaled},
    )
