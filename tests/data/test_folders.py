"""Every file of a folder is read, or there is a message."""

from pathlib import Path

import pandas as pd
import pytest

from latent_ood import LatentOODError
from latent_ood.data.corpus import from_python
from latent_ood.data.layout import Layout
from latent_ood.data.sources import Library, Source


def make(*names, lines=1):
    """Files under data/, whose texts name them."""
    for name in names:
        path, texts = Path("data", name), [f"in {name}" + " again" * line for line in range(lines)]
        path.parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".parquet"):
            pd.DataFrame({"text": texts}).to_parquet(path)
        elif name.endswith(".txt"):
            path.write_text("\n".join(texts))
        else:
            pd.DataFrame({"text": texts}).to_csv(path, index=False)


def read(part="train", name="data", **layout):
    return Library(None, Path("cache"), Layout(**layout)).read(Source.of_user("in_dist", name, []), part)


def files_in(corpus):
    return list(dict.fromkeys(text.split()[1] for text in corpus.texts))


@pytest.mark.parametrize(
    ("train", "test", "unread"),
    [
        (["train_data.csv"], ["test.csv"], []),
        (["atis.train.csv.gz"], ["atis.test.csv.gz"], ["README.txt"]),
        (["train.csv"], ["test.csv"], ["sample_submission.csv", "test_scored.csv"]),
        ([f"data/train-0000{at}-of-00002.parquet" for at in (0, 1)], ["data/test-00000-of-00001.parquet"], []),
        (["train/part-2.parquet", "train/part-10.parquet"], ["test/part-0.parquet"], ["train/_SUCCESS"]),
        (["train/neg/a.txt", "train/pos/b.txt"], ["test/neg/c.txt", "test/pos/d.txt"], []),
    ],
)
def test_splits(train, test, unread):
    make(*train, *test, *unread)
    assert (files_in(read("train")), files_in(read("test"))) == (train, test)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["billing.txt", "dev.txt", "sales.txt"], "dev.txt may be a split.*text_per="),
        (["billing.txt", "sales.txt"], "Say what one text is"),
        (["train.csv", "extra.csv"], r"read them all with '.*data/\*\.csv'"),
        (["train.csv", "train_old.csv", "test.csv"], "not numbered parts"),
        (["in_scope.csv", "out_of_scope.csv"], "not numbered parts"),
        (["sst2/train.parquet", "cola/train.parquet"], "several data sets"),
        (["billing/a.csv", "dev/a.csv"], "may be a split"),
    ],
)
def test_a_folder_that_could_be_read_in_two_ways(names, message):
    make(*names, lines=3)
    with pytest.raises(LatentOODError, match=message):
        read()


def test_the_settings_that_decide():
    make("billing.txt", "dev.txt", lines=2)
    assert read(text_per="line").labels == ["billing", "billing", "dev", "dev"]
    assert (len(read(text_per="file")), read(text_per="file").labels) == (2, None)
    make("a.csv", "b.csv")
    assert files_in(read(name="data/*.csv")) == ["a.csv", "b.csv"]


@pytest.mark.parametrize(
    ("names", "rows"),
    [
        ([f"{name}/{at}.txt" for name in ("pay", "call") for at in range(6)], 12),
        (["pay/examples.txt", "call/examples.txt"], 6),
        (["pay/a.csv", "call/b.csv"], 6),
        (["label=pay/part-0.parquet", "label=call/part-0.parquet"], 6),
    ],
)
def test_a_folder_for_each_class(names, rows):
    make(*names, lines=3)
    corpus = read()
    assert (len(corpus), corpus.classes) == (rows, ["call", "pay"])
    assert all(f"{label}/" in text for text, label in zip(corpus.texts, corpus.labels, strict=True))


def test_parts_must_agree():
    make("part-0.csv")
    Path("data/part-1.csv").write_text("body\nhello\n")
    with pytest.raises(LatentOODError, match="must agree"):
        read()


def test_labels_have_one_spelling_across_splits():
    Path("data").mkdir()
    Path("data/train.csv").write_text("text,label\na,cards\nb,1\n")
    Path("data/test.csv").write_text("text,label\nc,Cards\nd,1.0\n")
    assert read("test").labels == read("train").labels == ["cards", "1"]


def test_a_class_may_have_a_name_that_a_file_may_not():
    make("license/a.csv", "_other/a.csv", "pay/a.csv", "__MACOSX/a.csv")
    assert read().classes == ["_other", "license", "pay"]


@pytest.mark.parametrize("names", [["data_v1.csv", "data_v2.csv"], ["v9.csv", "v10.csv"], ["a.csv", "a.csv.gz"]])
def test_versions_and_copies_are_no_parts(names):
    make(*names)
    with pytest.raises(LatentOODError, match="not numbered parts"):
        read()


def test_parts_may_spell_their_header_differently():
    make("part-0.csv")
    Path("data/part-1.csv").write_text("Text\nhello\n")
    assert read().texts == ["in part-0.csv", "hello"]


def texts_and_labels(folder, **settings):
    corpus = from_python(Path(folder), Layout(**settings))
    return sorted(corpus.texts), corpus.labels


def test_a_folder_of_documents_is_a_text_for_each_file(caplog):
    pages = {"README.md": "# A\n\nb", "testing.rst": "c\nd", "api/e.html": "<p>e</p>", "api/f.txt": "f\ng"}
    for name, content in (pages | {".git/x.md": "hidden", "scan.pdf": "%PDF"}).items():
        Path("docs", name).parent.mkdir(parents=True, exist_ok=True)
        Path("docs", name).write_text(content)
    assert texts_and_labels("docs") == (sorted(pages.values()), None)
    assert "not read as documents: 'scan.pdf'" in caplog.text


def test_notes_beside_a_table_are_no_documents():
    Path("data").mkdir()
    for name, content in {"README.md": "a", "notes.md": "b", "tickets.csv": "text\nlost card\n"}.items():
        Path("data", name).write_text(content)
    assert texts_and_labels("data") == (["lost card"], None)


def test_text_files_in_paragraphs_are_documents():
    Path("kb").mkdir()
    for name in "abcde":
        Path(f"kb/{name}.txt").write_text(f"{name}\n\nmore\nlines")
    assert len(texts_and_labels("kb")[0]) == 5
