import io

import numpy as np
from PIL import Image, ImageCms

from beam_jobs.media.image import colour


def test_the_profiles_of_real_photos_are_applied_as_little_cms_does(shared_data):
    seen = set()
    for path in sorted((shared_data / "flowers").glob("*/*.jpg")):
        with Image.open(path) as photo:
            profile = photo.info.get("icc_profile")
            if not profile or profile in seen:
                continue
            seen.add(profile)
            expected = ImageCms.profileToProfile(
                photo, io.BytesIO(profile), ImageCms.createProfile("sRGB")
            )
            pixels = np.asarray(photo)
        if colour.changes_colours(profile, pixels):
            pixels = colour.to_srgb(pixels, profile)
        assert np.abs(pixels - np.asarray(expected, int)).mean() < 0.5, path
    assert len(seen) >= 5
