"""Opens a table of any kind, which its content decides and not its name."""

import re
import zipfile

from beam_jobs.errors import UsageError
from beam_jobs.media.sniff import kind_of_name, sniff_kind
from beam_jobs.sources.files import Files
from beam_jobs.sources.names import as_utf8, column_key
from beam_jobs.sources.tables.delimited import read_delimited
from beam_jobs.sources.tables.json_tables import read_json
from beam_jobs.sources.tables.table import Hints, Table, unreadable
from beam_jobs.sources.tables.text import open_text, text_of_head, wrong_encoding
from readers import io as storage

_JSON = re.compile(r'(?:\s*(?://|#|```)[^\n\r]*+)*+\s*+(?:\{\s*+"|\[\s*+[\[{"])')
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_KINDS = (
    "A table is CSV, TSV, JSON, JSON Lines, Parquet, xlsx or a list of paths. "
    "If this is one, check source.encoding"
)


def open_table(path: str, hints: Hints) -> Table:
    """Reads as far as the header.

    Raises:
        UsageError: The file is an archive or a single clip or image.
        BuildError: It is no table, or a damaged one. Reading its rows may raise this too.
    """
    # Opening a pipe would wait for ever.
    if not storage.is_remote(path) and (entry := hints.files.stat(path)) and entry.problem:
        raise unreadable(path, entry.problem, "Save the table as a file, or use source.exclude")
    try:
        with open_text(path, hints) as file:
            head = file.read(4096)
    except OSError as error:
        raise unreadable(path, f"cannot be read ({error.strerror})", "Check the file") from None
    if head.startswith(b"PAR1") and text_of_head(head[:64]) is None:
        from beam_jobs.sources.tables.parquet import read_parquet

        return read_parquet(path, hints)
    if head.startswith(b"PK\3\4") and is_workbook(path, hints.files):
        from beam_jobs.sources.tables.workbook import read_workbook

        return read_workbook(path, hints)
    text = text_of_head(head, hints.encoding)
    if text is None or kind_of_name(path):
        _refuse_other_files(path, head)
    if text is None and hints.encoding:
        raise wrong_encoding(path, hints.encoding, "it gives control characters, not text")
    if text is None:
        raise unreadable(path, "this is not a table or a folder", _KINDS)
    is_json = path.lower().removesuffix(".gz").endswith(
        (".json", ".jsonl", ".ndjson")
    ) or _JSON.match(text)
    return read_json(path, hints) if is_json else read_delimited(path, hints)


def is_workbook(path: str, files: Files) -> bool:
    try:
        with files.open(path) as file:
            return "xl/workbook.xml" in zipfile.ZipFile(file).namelist()
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        return path.lower().endswith((".xlsx", ".xlsm"))


def _refuse_other_files(path: str, head: bytes) -> None:
    name, kind = as_utf8(path), sniff_kind(head)
    if head.startswith(_OLD_OFFICE) or path.lower().endswith((".ods", ".numbers", ".xlsb")):
        cause = "this kind of spreadsheet, or one with a password, cannot be read"
        raise unreadable(path, cause, "Save it as .xlsx or CSV")
    if kind == "archive":
        raise UsageError(f"{name} is compressed, and is no zip or tar. Unpack it first.")
    if kind:
        raise UsageError(
            f"{name} is a single {kind} file. Give its folder as the source, or a table that "
            "lists it."
        )


def names_files(path: str, hints: Hints) -> bool:
    """Whether the table has Hugging Face's column of file names."""
    return "filename" in map(column_key, open_table(path, hints).columns)
