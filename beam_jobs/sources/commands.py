"""The file that a shell command would read. No command is ever run."""

import posixpath
import re
import shlex

from beam_jobs.errors import Rejected
from beam_jobs.sources.names import quoted

# For each program: the options that take a value, and those that take none. None changes the sound
# beyond what a build does anyway.
_PLAIN = {
    "flac": ("", r"-[cdsf]+|--(?:stdout|decode|silent|totally-silent|force)"),
    "sox": (
        r"-[trcbe]|--(?:type|rate|channels|bits|encoding)|rate|channels",
        r"-[trcbe]\S+|-[LBDGq]|-V\d?|--\w+=\S+|dither|-",
    ),
    "ffmpeg": (
        r"-(?:f|ar|ac|ab|b:a|acodec|c:a|v|loglevel|threads)",
        r"-(?:i|y|vn|nostdin|hide_banner|nostats)|-|pipe:1?",
    ),
}


def file_of_command(command: str) -> str:
    """Raises `Rejected` unless it is a plain conversion of one file."""
    try:
        lexer = shlex.shlex(command.strip().removesuffix("|"), posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        program, *arguments = lexer
    except ValueError:
        program, arguments = "", []
    files, words = [], iter(arguments)
    with_value, alone = _PLAIN.get(posixpath.basename(program), (None, ""))
    for word in words if with_value is not None else ():
        if with_value and re.fullmatch(with_value, word):
            next(words, None)
        elif not re.fullmatch(alone, word):
            files.append(word)
    if len(files) != 1 or files[0].startswith("-") or set(files[0]) & set("$`|"):
        raise Rejected(
            f"its audio comes from a command, which is never run: {quoted(command.strip())}. Only "
            "a plain sox, flac or ffmpeg line that converts one file is read. Save its output "
            "as a file"
        )
    return files[0]
