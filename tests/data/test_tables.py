import bz2
import csv
import gzip
import json
import lzma
import tempfile
from pathlib import Path

import datasets
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from latent_ood import LatentOODError
from latent_ood.data import tables, text_files
from latent_ood.data.corpus import from_python
from latent_ood.data.layout import Layout
from latent_ood.data.writers import write_table

TEXTS = ["where is my card?", 'I lost it, "sorry"; really', "NA", "null", "007", "2020-01-01", "déjà vu\nagain"]
LABELS = ["card", "lost", "card", "None", "lost", "card", "lost"]
FRAME = pd.DataFrame({"id": range(7), "text": TEXTS, "label": LABELS})
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")


def read(name, content, **layout):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return from_python(path, Layout(**layout))


SAVED = {
    "clean.csv": CLEAN,
    "semicolons.csv": FRAME.to_csv(index=False, sep=";"),
    "tabs.csv": FRAME.to_csv(index=False, sep="\t"),
    "tabs.tsv": FRAME.to_csv(index=False, sep="\t"),
    "mark.csv": "\ufeff" + FRAME[["text", "label"]].to_csv(index=False),
    "windows.csv": FRAME.to_csv(index=False, lineterminator="\r\n"),
    "quoted.csv": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "index.csv": FRAME.to_csv(),
    "header.csv": CLEAN.replace("id,text,label", "ID,Text ,LABEL"),
    "empty-rows.csv": CLEAN.replace("\n2,", "\n\n  \n,,\n2,") + ",,\n\n",
    "title.csv": "Ticket export, March\n\n" + CLEAN,
    "close-title.csv": "Exported,today,by me\n" + CLEAN,
    "one-word-title.csv": "Ticket;;\n" + FRAME.to_csv(index=False, sep=";"),
    "label-spelling.csv": CLEAN.replace("NA,card", "NA, Card "),
    "spaces.csv": CLEAN.replace("my card?", "my\xa0card? "),
    "decomposed.csv": CLEAN.replace("é", "e\u0301"),
    "données (1)/[a].CSV": CLEAN,
    "lines.jsonl": "\ufeff" + FRAME.to_json(orient="records", lines=True) + "\n",
    "records.json": FRAME.to_json(orient="records"),
    "wrapped.json": json.dumps({"version": 1, "data": FRAME.to_dict("records")}),
    "lists.json": json.dumps(FRAME.to_dict("list")),
    "table.csv.gz": gzip.compress(CLEAN.encode()),
    "table.tsv.bz2": bz2.compress(FRAME.to_csv(index=False, sep="\t").encode()),
    "lines.jsonl.xz": lzma.compress(FRAME.to_json(orient="records", lines=True).encode()),
    "lines.json": FRAME.to_json(orient="records", lines=True),
    **{f"{form}.json": FRAME.to_json(orient=form) for form in ("columns", "index", "split", "table")},
    "export.txt": FRAME.to_csv(index=False, sep="\t", lineterminator="\r\n"),
    "commas.txt": CLEAN,
    "joined.csv": FRAME[:3].to_csv(index=False) + "\ufeff" + FRAME[3:].to_csv(index=False),
    "table.parquet": FRAME.to_parquet(),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it(name):
    corpus = read(name, SAVED[name])
    assert (corpus.texts, corpus.labels, corpus.rows) == (TEXTS, LABELS, list(range(7)))


def test_a_workbook_with_a_title_and_a_cover_sheet():
    book = openpyxl.Workbook()
    book.active.append(["Quarterly export"])
    sheet = book.create_sheet()
    for row in (["Tickets"], [], ["Text", "label"], *zip(TEXTS, LABELS, strict=True), [], [12, "card"]):
        sheet.append(row)
    book.save("book.xlsx")
    assert from_python(Path("book.xlsx"), Layout()).texts == [*TEXTS, "12"]


def test_one_text_a_line_keeps_its_blank_lines_and_commas():
    assert read("a.txt", "text\r\n\r\nhello, you\r\n\r\n").texts == ["text", "", "hello, you"]


def test_a_space_after_each_separator():
    assert read("a.csv", 'id, text\n1, "a, b"\n').texts == ["a, b"]


@pytest.mark.parametrize(
    "value",
    [FRAME, FRAME.to_dict("list"), FRAME.to_dict("records"), pa.table(FRAME), datasets.Dataset.from_pandas(FRAME)],
)
def test_python_tables(value):
    corpus = from_python(value, Layout())
    assert (corpus.texts, corpus.labels) == (TEXTS, LABELS)


def test_a_column_with_missing_texts():
    assert from_python(pd.Series(["a", None], dtype="string"), Layout()).texts == ["a", ""]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", CLEAN.encode("cp1252"), "not utf-8 text.*encoding=cp1252"),
        ("a.csv", CLEAN.encode("utf-16"), "encoding=utf-16"),
        ("a.csv", "", "has no rows"),
        ("a.csv", "text,label\n", "has no rows"),
        ("a.csv", "how do I reset my pin,question\nmy card is gone,complaint\n", "holds values such as.*header=false"),
        ("a.csv", "how do I reset my pin,text\nmy card is gone,call\nwhat is my limit,text\n", "header=false"),
        ("a.txt", "reset my pin\tpin\nmy card is gone\tcard\n", "header=false.*text_per=line"),
        ("a.csv", "text,label\na,-1\nb,0\nc,1\n", "no_label=none or no_label=-1"),
        ("a.csv", "text,topic\n" + "".join(f"a,topic {at}\n" for at in range(30)), "no two rows share"),
        ("a.csv", "ticket,kind\n" + "".join(f"T-{at},a\n" for at in range(30)), "'T-0', 'T-1'.*text_column="),
        ("a.csv", "src,words\nweb,where is my card\napp,reset my pin please\n", "'words' holds sentences"),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-30], "cannot be read"),
        ("a.csv", "hello there,card\nbye,lost\n", "no column named like a text.*header"),
        ("a.csv", "subject,kind\nhello,greeting\nwhy,question\nbye,greeting\n", "columns are 'subject', 'kind'"),
        ("a.csv", "body,message\na,b\n", "'body', 'message' could be meant"),
        ("a.csv", "text,text\na,b\n", "two columns named"),
        ("a.csv", "text,label\na,b\nc,d,e\n", "Line 3 .* has 3 cells"),
        ("a.csv", 'text,label\n"open,b\nc,d\n', "Line 2 .* cannot be read"),
        ("a.csv", "text,label\na,b\nc,\n", "Row 1 .* has no label"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "Line 2 .* not valid JSON"),
        ("a.jsonl", '{"text": ["a", "b"]}', "type list, not a text"),
        ("a.jsonl", '{"text": "a", "x": ' + "[" * 70 + "]" * 70 + "}", "nested deeper"),
        ("a.json", "[" * 100_000, "nested deeper"),
        ("a.parquet", "text", "cannot be read"),
        ("a.xlsx", "text", "cannot be read"),
        ("a.docx", "text", "Save it as one of"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_ambiguous_or_broken_file_names_the_cause(name, content, message):
    with pytest.raises(LatentOODError, match=message):
        read(name, content)


def test_a_named_encoding_or_column():
    assert read("a.csv", CLEAN.encode("cp1252"), encoding="cp1252").texts == TEXTS
    assert read("a.jsonl", '{"pair": {"en": "a"}}', text_column="pair.en").texts == ["a"]
    with pytest.raises(LatentOODError, match="Did you mean 'text'"):
        read("a.csv", CLEAN, text_column="txet")


def test_a_row_past_the_limit(monkeypatch):
    monkeypatch.setattr(text_files, "MAX_CHARACTERS", 100)
    with pytest.raises(LatentOODError, match=r"Line 2 .* limit of 100"):
        read("a.txt", "short\n" + "x" * 500)


CELLS = st.text(st.sampled_from(list("ab é\0,;\t|\"'\n\r\\0=")), max_size=12)


@given(st.lists(st.tuples(CELLS.filter(str.strip), CELLS), min_size=1, max_size=30), st.sampled_from(",;\t|"))
def test_whatever_the_csv_module_writes_is_read_back(rows, separator):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.csv")
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=separator).writerows([("text", "note"), *rows])
        assert [tuple(record.values()) for record in tables.open_file(path, Layout()).records()] == rows


@given(st.lists(st.text(), min_size=1, max_size=10), st.sampled_from([".jsonl", ".parquet"]))
def test_json_lines_and_parquet_stay_exact(texts, suffix):
    with tempfile.TemporaryDirectory() as folder:
        path, records = Path(folder, f"a{suffix}"), [{"text": text} for text in texts]
        write_table(path, ["text"], [records], pa.schema([("text", pa.string())]))
        assert list(tables.open_file(path, Layout()).records()) == records


def test_csv_output_escapes_formulas_and_leaves_numbers():
    cells = ["=1+1", "+cmd", "-x", "@a", "\t=1", "-5", "+1.5e3", "a=b"]
    write_table(Path("a.csv"), ["=h"], [[{"=h": cell} for cell in cells]])
    with Path("a.csv").open(newline="") as file:
        assert [row[0] for row in csv.reader(file)] == ["'=h", *(f"'{cell}" for cell in cells[:5]), *cells[5:]]
