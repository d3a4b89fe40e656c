import difflib
from collections.abc import Collection


class DatasetError(Exception):
    """A dataset's files are missing, damaged or of a format that this reader does not know."""


class OptionError(DatasetError, ValueError):
    """The call asks for something that this dataset, or this mix of options, cannot give."""


class Rejected(Exception):
    """One input cannot be used. The message is its reason, and a build goes on."""


class StoreError(Exception):
    """An object store keeps failing, or refuses. It is no `OSError`: no one file is at fault."""


class UnusableUrl(StoreError):
    """No request could succeed: the scheme is unknown, or its bucket or its package is missing."""


def unknown(what: str, name: object, known: Collection[str]) -> OptionError:
    close = difflib.get_close_matches(str(name), known, n=1, cutoff=0.5)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    choices = ", ".join(list(known)[:30]) + (", ..." if len(known) > 30 else "")
    return OptionError(f"There is no {what} {name!r}.{hint} The choices are: {choices or 'none'}.")


def require_kind(option: str, needed: str, kind: str) -> None:
    """Refuses an option that is for the other kind of media."""
    if kind != needed:
        nouns = {"audio": "audio", "image": "images"}
        raise OptionError(
            f"{option} applies to {nouns[needed]}, and this dataset holds {nouns[kind]}."
        )
