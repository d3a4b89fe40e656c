"""One small table, in each form that people save it in."""

import csv
import io
import json
import unicodedata

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

HEADER = ["file_name", "label", "fold", "price", "text"]
ROWS = [
    ["clips/a.wav", "007", 1, 1234.5, 'She said "no", twice; then left'],
    ["clips/b.wav", "NA", 2, -0.25, "Zoé"],
    ["clips/c.wav", "None", 2, 7.125, "two\nlines"],
]
COLUMNS = {"split": "fold{fold}", "keep": {"price": "float", "text": "string"}}
EXPECTED = {r[0]: (r[1], f"fold{r[2]}", {"price": r[3], "text": r[4]}) for r in ROWS}
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def delimited(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def with_cells(column, *cells):
    rows = zip(ROWS, cells, strict=True)
    return [HEADER, *([*row[:column], cell, *row[column + 1 :]] for row, cell in rows)]


def workbook(*sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def parquet(objects):
    pq.write_table(pa.Table.from_pylist(objects), file := io.BytesIO())
    return file.getvalue()


CSV = delimited()
LINES = "".join(json.dumps(row) + "\n" for row in OBJECTS)
FORMS = {
    "plain": CSV,
    **{e: CSV.encode(e) for e in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")},
    "windows-1252": CSV.encode("cp1252"),
    "decomposed": unicodedata.normalize("NFD", CSV),
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "ctrl-z": CSV + "\x1a",
    **{repr(mark): delimited(delimiter=mark) for mark in ";\t|"},
    "all quoted": delimited(quoting=csv.QUOTE_ALL),
    "all quoted, tabs": delimited(quoting=csv.QUOTE_ALL, delimiter="\t"),
    "spaces after commas": delimited(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "separator line": "sep=;\n" + delimited(delimiter=";"),
    "decimal commas": delimited(with_cells(3, "1.234,5", "-0,25", "7,125"), delimiter=";"),
    "spaced thousands": delimited(with_cells(3, "1\xa0234,5", "−0,25", "7,125"), delimiter=";"),
    "thousands commas": delimited(with_cells(3, "1,234.5", "-2.5E-01", "7.125")),
    "folds as floats": delimited(with_cells(2, "1.0", "2E+00", "２")),
    "header as words": delimited([[" File Name ", "LABEL", "Fold", "Price", "Text"], *ROWS]),
    "title": delimited([["Audio", "", "", "", ""], [], HEADER, *ROWS]),
    "two header rows": delimited([["Details", "", "", "Values", ""], HEADER, *ROWS]),
    "comments": '# By me, "today\n# path: see below\n' + CSV + "# The end\n",
    "commented header": "# " + CSV,
    "blank rows": delimited([[], HEADER, [""] * 5, ROWS[0], ["  "], *ROWS[1:], [""] * 5]),
    "code fence": f"```csv\n{CSV}```\n",
    "joined": delimited([HEADER, ROWS[0]]) + "\ufeff" + delimited([HEADER, *ROWS[1:]]),
    "index column": delimited([["", *HEADER], *([n, *row] for n, row in enumerate(ROWS))]),
    "trailing separator": delimited([[*row, ""] for row in (HEADER, *ROWS)]),
    "reversed": delimited([row[::-1] for row in (HEADER, *ROWS)]),
    "loose paths": delimited(with_cells(0, ".\\clips\\a.wav", "clips/b", " Clips/C.WAV ")),
    "json lines": LINES,
    "json lines, utf-16": ("// Exported\n\n" + LINES).encode("utf-16"),
    "json": json.dumps(OBJECTS),
    "json, indented": json.dumps(OBJECTS, indent=2),
    "json, a row a line": "[" + ",\n".join(map(json.dumps, OBJECTS)) + "]",
    "json, wrapped": json.dumps({"version": 1, "data": OBJECTS}, indent=1),
    "json, columns": json.dumps({name: [row[name] for row in OBJECTS] for name in HEADER}),
    "json, indexed": json.dumps({n: dict(enumerate(row[n] for row in OBJECTS)) for n in HEADER}),
    "json, split": json.dumps({"columns": HEADER, "index": [0, 1, 2], "data": ROWS}),
    "json, by file": json.dumps({r[0]: dict(zip(HEADER[1:], r[1:], strict=True)) for r in ROWS}),
    "parquet": parquet(OBJECTS),
    "xlsx": workbook([HEADER, *ROWS]),
    "xlsx, untidy": workbook(
        [["Read me"]], [["Title"], [], *([None, *r] for r in (HEADER, *ROWS))]
    ),
}
