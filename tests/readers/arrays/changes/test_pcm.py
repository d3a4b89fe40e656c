import numpy as np

from readers.arrays.changes import pcm
from readers.media import samples


def test_every_16_bit_value_widens_as_in_a_build():
    stored = np.arange(-32768, 32768).astype("<i2").reshape(-1, 2)
    for some in (stored, stored[::-3], stored[:, :1]):
        assert pcm.to_float(some).tobytes() == samples.to_float(some).tobytes()


def test_halves_and_overloads_narrow_as_in_a_build():
    halves = np.arange(-70_000, 70_000) / 65536
    noise = np.random.default_rng(0).normal(size=10_000)
    values = np.concatenate([halves, noise, [3e38, -3e38]]).astype(np.float32).reshape(-1, 2)
    for some in (values, values[::-3], np.asfortranarray(values)):
        for encoding in ("pcm16", "float32"):
            ours, built = pcm.to_stored(some, encoding), samples.to_stored(some, encoding)
            assert ours.dtype == built.dtype
            assert np.array_equal(ours, built)
