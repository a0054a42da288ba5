"""Where a column, a quote or a label could be read in two ways, the reading is safe or there is a question."""

import json
import logging
from pathlib import Path

import datasets
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny

from latent_ood import LatentOODError
from latent_ood.data.corpus import from_python
from latent_ood.data.layout import Layout
from latent_ood.data.writers import inferred_schema, write_table

TEXTS, LABELS = tiny.tickets(60)
CODES = [f"T-{4800 + at}" for at in range(60)]


def read(name, content, **layout):
    Path(name).write_text(content, encoding="utf-8")
    return from_python(Path(name), Layout(**layout))


@pytest.mark.parametrize(
    "columns",
    [
        {"Ticket": CODES, "Subject": TEXTS},
        {"src": ["web", "app"] * 30, "prompt": TEXTS},
        {"ticket": range(60), "body": TEXTS},
        {"description": ["A problem with my bill", "A problem with my card"] * 30, "message": TEXTS},
        {"subject": TEXTS[::-1], "body": TEXTS},
        {"question": TEXTS, "answer": [text * 3 for text in TEXTS]},
    ],
    ids=lambda columns: "-".join(columns),
)
def test_the_texts_win_over_codes_and_categories(columns):
    assert from_python(pd.DataFrame(columns), Layout()).texts == TEXTS


def test_texts_with_no_spaces_are_sentences_too():
    texts = [f"我的银行卡被偷了请帮我冻结{chr(0x4E00 + at)}" for at in range(60)]
    assert from_python({"ticket": CODES, "message": texts}, Layout()).texts == texts


@pytest.mark.parametrize("other", [{"Ticket": CODES}, {"comment": TEXTS[::-1]}, {}])
def test_no_other_column_stands_in_for_a_renamed_one(other):
    with pytest.raises(LatentOODError, match=r"'Subject'.*text_column="):
        from_python({**other, "Title": TEXTS}, Layout().for_texts(["Subject"]))


def test_a_column_that_leaves_no_doubt_does_stand_in():
    assert from_python({"id": CODES, "message": TEXTS}, Layout().for_texts(["Subject"])).texts == TEXTS


@pytest.mark.parametrize(
    "texts", [['"soon is what you said', "the lid is cracked", 'I ordered the 13"'], ['"Great" film', '"Dull"']]
)
def test_quotes_in_a_tsv_are_text_when_each_line_is_a_row(texts):
    assert read("a.tsv", "text\tlabel\n" + "".join(f"{text}\tx\n" for text in texts)).texts == texts
    assert read("b.tsv", pd.DataFrame({"text": texts, "label": "x"}).to_csv(sep="\t", index=False)).texts == texts


@pytest.mark.parametrize(("name", "separator"), [("a.csv", ","), ("a.tsv", "\t"), ("a.txt", "\t")])
def test_a_file_with_no_header(name, separator):
    content = "".join(f"{text}{separator}{label}\n" for text, label in zip(TEXTS, LABELS, strict=True))
    corpus = read(name, content, header=False, label_column="column_2")
    assert (corpus.texts, corpus.labels) == (TEXTS, LABELS)


def test_lines_with_commas_or_tabs_can_be_texts():
    assert read("a.txt", "question, if I may\nhello, you\n").texts == ["question, if I may", "hello, you"]
    assert read("a.txt", "a\tb\nc\td\n", text_per="line").texts == ["a\tb", "c\td"]


@pytest.mark.parametrize(
    ("cells", "settings", "labels"),
    [
        (["1", "0.0", "1.0", "2.0", "0"], {}, ["1", "0", "1", "2", "0"]),
        (["1.00E+00", "0.000000000000000000e+00", "1"], {}, ["1", "0", "1"]),
        (["1.1", "1.10", "007"], {}, ["1.1", "1.10", "007"]),
        (["0", "1", "2", "-1.0"], {}, ["0", "1", "2", None]),
        (["pay", "-1"], {}, ["pay", None]),
        (["1", "-1"], {}, ["1", "-1"]),
        (["1", "0", "-1"], {"no_label": "none"}, ["1", "0", "-1"]),
        (["1", "0", "-1"], {"no_label": "-1"}, ["1", "0", None]),
        (["pay", ""], {"no_label": "blank"}, ["pay", None]),
    ],
)
def test_labels(cells, settings, labels):
    assert read("a.csv", "text,label\n" + "".join(f"a,{cell}\n" for cell in cells), **settings).labels == labels


def test_numbered_classes_keep_their_names():
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["pay", "call"]))
    rows = datasets.Dataset.from_dict({"text": ["a", "b", "c"], "label": [1, 0, -1]}, features)
    rows.to_parquet("a.parquet")
    for source in (Path("a.parquet"), rows):
        assert from_python(source, Layout()).labels == ["call", "pay", None]


def test_nested_columns():
    line = json.dumps({"text": "flat", "messages": [{"content": "first"}, {"content": "last"}]})
    assert read("a.jsonl", line, text_column="messages.0.content").texts == ["first"]
    assert read("a.jsonl", line, text_column="messages.-1.content").texts == ["last"]
    for path in ("text.foo", "messages.2.content", "messages.0.contnet"):
        with pytest.raises(LatentOODError, match="is in no row"):
            read("a.jsonl", line, text_column=path)


@pytest.mark.parametrize("record", [{"text": "my card"}, {"text": "my card", "tags": list("abcdefg"), "meta": {}}])
def test_one_record_is_one_row(record):
    assert from_python(record, Layout()).texts == ["my card"]
    assert read("a.json", json.dumps(record)).texts == ["my card"]


def test_a_column_name_is_not_a_list_of_labels():
    with pytest.raises(LatentOODError, match="Expected a list of labels"):
        from_python(TEXTS[:5], Layout(), "label")


def test_what_was_read_is_said(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("latent_ood"), "propagate", True)
    tiny.write_csv(Path("a.csv"), Ticket=CODES, Subject=TEXTS, Category=LABELS)
    with caplog.at_level(logging.INFO, "latent_ood"):
        from_python(Path("a.csv"), Layout())
    assert "60 texts from a.csv, column 'Subject', with 3 classes from 'Category': 'cards', 'loans'" in caplog.text


def test_values_that_json_or_parquet_lack_are_written_validly():
    write_table(Path("a.jsonl"), ["x", "y"], [[{"x": [float("nan"), float("inf")], "y": b"\xff"}]])
    assert json.loads(Path("a.jsonl").read_text(), parse_constant=pytest.fail) == {"x": [None, None], "y": "/w=="}
    records = [{"m": {}, "n": {"deep": [{}]}}]
    write_table(Path("a.parquet"), ["m", "n"], [records], inferred_schema(iter([records]), ["m", "n"]))
    assert pq.read_table("a.parquet").to_pylist(maps_as_pydicts="strict") == records
    assert from_python(pa.chunked_array([["a"], [None]]), Layout()).texts == ["a", ""]


@pytest.mark.parametrize("beside", [{"message": "OK"}, {"errors": [], "tags": ["a"]}, {"links": [{"rel": "next"}]}])
def test_an_apis_reply_is_read_for_its_rows(beside):
    assert read("reply.json", json.dumps({**beside, "data": [{"text": text} for text in TEXTS]})).texts == TEXTS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("both.json", json.dumps({"train": [{"text": "a"}], "test": [{"text": "b"}]}), "each of 'train', 'test'"),
        ("lines.txt", '{"text": "a"}\n{"text": "b"}\n', "Rename it to .jsonl"),
        ("fast.txt", "__label__a my card\n__label__b my loan\n", "fastText"),
        ("ragged.txt", "my card\tcards\n" * 9 + "my loan\n", "header=false"),
    ],
)
def test_a_file_in_another_form_than_its_name_says(name, content, message):
    with pytest.raises(LatentOODError, match=message):
        read(name, content)


@pytest.mark.parametrize("cells", [TEXTS[:9] + [""] * 51, [f"Imported from the desk as no. {at}" for at in range(60)]])
def test_a_blank_or_templated_column_beside_prose_is_a_question(cells):
    with pytest.raises(LatentOODError, match=r"'comment'.*unlike 'verbatim'"):
        from_python({"comment": cells, "verbatim": TEXTS}, Layout())


def test_a_workbook_whose_notes_alone_name_a_text_column():
    with pd.ExcelWriter("book.xlsx") as book:
        pd.DataFrame({"description": ["what the columns mean"]}).to_excel(book, sheet_name="Notes", index=False)
        pd.DataFrame({"verbatim": TEXTS}).to_excel(book, sheet_name="Data", index=False)
    with pytest.raises(LatentOODError, match="Data has far more rows"):
        from_python(Path("book.xlsx"), Layout())


def test_labels_in_lists_of_one_or_a_frame_of_one_column():
    assert from_python({"text": TEXTS, "labels": [[label] for label in LABELS]}, Layout()).labels == LABELS
    assert from_python(TEXTS, Layout(), pd.DataFrame({"y": LABELS})).labels == LABELS
