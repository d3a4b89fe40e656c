"""The builder's name for `readers.io`."""

from readers.io import *  # noqa: F403
