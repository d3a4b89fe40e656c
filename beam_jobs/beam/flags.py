"""The flags that Beam itself takes. It would ignore a misspelt one."""

import argparse
import functools

from apache_beam.options.pipeline_options import PipelineOptions, _BeamArgumentParser


@functools.cache
def known_flags() -> dict[str, bool]:
    """For each flag, whether it takes a value."""
    flags: dict[str, bool] = {}
    for options in PipelineOptions.__subclasses__():
        parser: argparse.ArgumentParser = _BeamArgumentParser(add_help=False)
        options._add_argparse_args(parser)
        flags |= {name: action.nargs != 0 for name, action in parser._option_string_actions.items()}
    return flags
