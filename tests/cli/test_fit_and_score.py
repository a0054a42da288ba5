import datetime
import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny

from latent_ood import Guard

SCORE = ["score", "guard=guard"]


@pytest.fixture
def fitted(cli, files, encoder_folder):
    return cli("fit", "in_dist=tickets.csv", f"backbone.name={encoder_folder}", "output=guard")


def test_every_row_comes_out_in_order_with_its_other_columns(cli, fitted):
    texts = [*tiny.tickets(1100, seed=1)[0], "", "NA", "=card", "card " * 30_000]
    ids = [f"{at:05}" for at in range(len(texts))]
    tiny.write_csv(Path("new.csv"), id=ids, Text=texts)
    printed = cli(*SCORE, "input=new.csv", "output=scored.csv", "nearest=2")
    scored = pd.read_csv("scored.csv", dtype=str, keep_default_na=False)
    assert list(scored) == [
        "id",
        "Text",
        "ood_score",
        "p_value",
        "is_ood",
        "predicted_label",
        "label_confidence",
        "truncated",
        "furthest_part",
        "nearest_rows",
    ]
    assert (scored.id.tolist(), scored.Text.tolist()) == (ids, [text.replace("=", "'=") for text in texts])
    assert scored.is_ood.tolist() == [str(verdict.is_ood) for verdict in Guard.load("guard")(texts)]
    assert scored.is_ood[1100] == "True"
    assert "5.0% is expected" in printed and "no more than chance" in printed
    assert "marked as rejected: 1. Truncated texts: 1." in printed


def test_drift_is_named_and_recalibration_absorbs_it(cli, fitted):
    for seed, name in enumerate(("recent.txt", "shifted.txt")):
        texts = tiny.sentences(tiny.OTHER, 300, seed)
        Path(name).write_text("\n".join(f"{'rain snow ' * 20}{text}" for text in texts))
    assert "has drifted" in cli(*SCORE, "input=shifted.txt", "output=scored.jsonl")
    cli("calibrate", "guard=guard", "input=recent.txt", "output=moved")
    assert "no more than chance" in cli("score", "guard=moved", "input=shifted.txt", "output=scored.jsonl")


def test_parquet_and_json_lines_stay_exact(cli, fitted):
    table = pa.table({"text": ["=card", None], "n": pa.array([2**62, None]), "day": [datetime.date(2020, 1, 1)] * 2})
    pq.write_table(table, "new.parquet")
    cli(*SCORE, "input=new.parquet", "output=scored.parquet")
    assert pq.read_table("scored.parquet").select(table.column_names).equals(table)

    rows = [{"text": "2020-01-01", "id": "007"}, {"text": "=card \ud83d", "extra": {"deep": [1, None]}}]
    Path("new.jsonl").write_text("\n".join(map(json.dumps, rows)))
    cli(*SCORE, "input=new.jsonl", "output=scored.jsonl")
    for row, line in zip(rows, Path("scored.jsonl").read_text().splitlines(), strict=True):
        assert row.items() < json.loads(line).items()


def test_nothing_of_the_users_is_overwritten(cli, fitted, encoder_folder):
    before = Path("tickets.csv").read_bytes()
    Path("link.csv").symlink_to("tickets.csv")
    for output in ("./tickets.csv", "link.csv"):
        assert "never overwritten" in cli.error(*SCORE, "input=tickets.csv", f"output={output}")
    assert Path("tickets.csv").read_bytes() == before
    assert "overwrite=true" in cli.error(
        "fit", "in_dist=tickets.csv", f"backbone.name={encoder_folder}", "output=guard"
    )
    cli(*SCORE, "input=tickets.csv", "output=once.csv")
    assert "column_prefix" in cli.error(*SCORE, "input=once.csv", "output=twice.csv")
    assert "needs input=, output=" in cli.error(*SCORE)


def test_a_column_with_no_texts_is_not_scored(cli, fitted):
    tiny.write_csv(Path("blank.csv"), text=["", " "], note=["lost my card", "reset my pin"])
    tiny.write_csv(Path("renamed.csv"), ticket=["T-1", "T-2"], label=["cards", "loans"])
    for name in ("blank.csv", "renamed.csv"):
        assert "text_column=" in cli.error(*SCORE, f"input={name}", "output=scored.csv")


def test_a_guard_on_pairs(cli, translator_folder):
    tiny.write_csv(Path("pairs.csv"), de=tiny.tickets(80)[0], en=tiny.sentences(tiny.OTHER, 80))
    cli(
        "fit",
        "in_dist=pairs.csv",
        "text_column=de",
        "translation_column=en",
        f"backbone.name={translator_folder}",
        "output=guard",
    )
    cli(*SCORE, "input=pairs.csv", "output=scored.csv")
    scored = pd.read_csv("scored.csv")
    expected = Guard.load("guard")(list(zip(scored.de, scored.en, strict=True)))
    assert scored.ood_score.tolist() == pytest.approx([verdict.ood_score for verdict in expected])


def test_the_cache_can_be_measured_and_cleared(cli, fitted):
    Path("cache/latents/mine.txt").write_text("not the package's")
    assert "0.0 MB of latents" not in cli("cache")
    assert "0.0 MB of latents" in cli("cache", "clear=true")
    assert Path("cache/latents/mine.txt").exists()
