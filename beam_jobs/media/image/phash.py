"""A perceptual hash, which rescaling and recompressing change in only a few bits."""

import functools

import cv2
import numpy as np

# In a flat picture or a plain gradient most waves are far weaker than this many grey levels, and
# their bits are noise.
_PLAIN_BELOW = 0.03
_LARGEST_PX = 1024
_HALVED_FROM_PX = 160


def perceptual_hash(pixels: np.ndarray) -> int:
    """64 bits: which of the lowest 8 x 8 frequencies exceed their median. 0 if too plain."""
    if min(pixels.shape[:2]) >= _HALVED_FROM_PX:
        # OpenCV halves far more quickly than it does anything else here.
        height, width = pixels.shape[0] // 2, pixels.shape[1] // 2
        even = pixels[: 2 * height, : 2 * width]
        pixels = cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)
    grey = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    if max(grey.shape) > _LARGEST_PX:
        size = min(grey.shape[1], _LARGEST_PX // 2), min(grey.shape[0], _LARGEST_PX // 2)
        grey = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
    # Projecting onto eight waves each way is cheaper than shrinking for a whole transform.
    height, width = grey.shape
    low = (_waves(height) @ grey.astype(np.float32) @ _waves(width).T).ravel()
    ranked = np.sort(low)
    if ranked[47] - ranked[16] < _PLAIN_BELOW:
        return 0
    return int.from_bytes(np.packbits(low > ranked[31]).tobytes())


@functools.cache
def _waves(size: int) -> np.ndarray:
    """The first eight rows of a cosine transform, as means over `size` pixels."""
    phases = np.outer(np.arange(8), np.arange(size) + 0.5) * (np.pi / size)
    return (np.cos(phases) / size).astype(np.float32)
