"""Long texts, other scripts, dress and documents, through a guard."""

import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
import transformers

from latent_ood import Guard, LatentOODError
from latent_ood.calibration.passages import _furthest_passages
from latent_ood.core.characters import characters_of
from latent_ood.core.windows import Windows

TEXTS, LABELS = tiny.tickets(200)
BANKING = " ".join(tiny.TOPICS.values())
THAI = ["".join(random.Random(at).choices("กขคงจฉชซญดตถทนบปผพฟมยรลวสหอ", k=12)) for at in range(60)]


def words(pool, count, seed):
    return " ".join(random.Random(seed).choices(pool.split(), k=count))


def rejected(guard, texts):
    return np.mean([verdict.is_ood for verdict in guard(texts)])


@pytest.fixture(scope="module")
def of_long_texts(encoder_folder):
    return Guard.fit([words(BANKING, 20 + 2 * at, at) for at in range(300)], backbone=encoder_folder)


def test_length_alone_does_not_raise_the_rate(of_long_texts):
    for length in (30, 100, 400, 3000):
        assert rejected(of_long_texts, [words(BANKING, length, f"new {at}") for at in range(60)]) < 0.15


def test_a_passage_is_caught_and_named_wherever_it_stands(of_long_texts):
    own = words(BANKING, 2000, "host").split()
    texts = [" ".join([*own[:at], words(tiny.OTHER, 150, at), *own[at:]]) for at in (0, 450, 1333, 2000)]
    of_long_texts.save("guard")
    for verdict, again in zip(of_long_texts(texts), map(Guard.load("guard"), texts), strict=True):
        assert verdict.is_ood and not verdict.truncated
        assert np.mean([word in tiny.OTHER.split() for word in verdict.furthest_part.split()]) > 0.9
        assert again.ood_score == pytest.approx(verdict.ood_score, abs=1e-3)
    assert of_long_texts("lost card").furthest_part is None


def test_the_furthest_passage_equals_a_loop():
    counts = torch.tensor([1, 2, 3, 4, 9, 1, 30])
    distances = torch.rand(int(counts.sum()), generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    highest, furthest = _furthest_passages(distances, Windows(distances, distances, counts, counts))
    for own, value, place in zip(distances.split(counts.tolist()), highest, furthest, strict=True):
        start = max(range(max(len(own) - 2, 1)), key=lambda at: own[at : at + 3].mean())
        assert (value, place) == (pytest.approx(own[start : start + 3].mean()), start + own[start : start + 3].argmax())


def test_a_shared_opening_does_not_hide_the_rest(encoder_folder):
    opening = words(tiny.GLUE, 600, 0)
    guard = Guard.fit([f"{opening} {text}" for text in TEXTS], LABELS, backbone=encoder_folder)
    assert rejected(guard, [f"{opening} {text}" for text in tiny.tickets(60, seed=1)[0]]) < 0.15
    others = tiny.sentences(tiny.OTHER, 60)
    plain = rejected(Guard.fit(TEXTS, LABELS, backbone=encoder_folder), others)
    assert rejected(guard, [f"{opening} {text}" for text in others]) > max(plain - 0.1, 0.5)


@pytest.mark.parametrize("detector", ["fusion", "msp", "wass_to_data"])
def test_the_label_of_a_long_or_dressed_text_is_the_classifiers(classifier_folder, detector):
    guard = Guard.fit(TEXTS, LABELS, backbone=classifier_folder, detector=detector, unseen=True)
    texts = [*(words(BANKING, 200, at) for at in range(10)), *(f"<p>{text}</p>" for text in TEXTS[:20]), TEXTS[0]]
    expected = transformers.pipeline("text-classification", str(classifier_folder))(
        texts, truncation=True, max_length=64
    )
    assert [verdict.predicted_label for verdict in guard(texts)] == [row["label"] for row in expected]


def test_texts_that_are_all_one_to_the_model_are_refused(encoder_folder):
    with pytest.raises(LatentOODError, match=r"60 texts .* only 1 different.*multilingual_minilm"):
        Guard.fit(THAI, backbone=encoder_folder, read="start")
    with pytest.raises(LatentOODError, match="all have the same score"):
        Guard.fit([words(BANKING, 8, at) for at in range(60)], backbone=encoder_folder, detector="length")


def test_unknown_tokens_and_dress_on_the_default_encoder():
    guard = Guard.fit([*TEXTS, "👍", "👍 👍"], [*LABELS, "thanks", "thanks"])
    assert guard.encoder.name.endswith("all-MiniLM-L6-v2")
    assert [verdict.is_ood for verdict in guard(["👍", "🍕", THAI[0]])] == [False, True, True]
    for text in ("replace my stolen card", "will it snow on the mountain"):
        dressed = guard(f"<div>Good evening!<br>{text.replace('stolen', 'stloen')}</div><p>Kind regards,<br>Noor</p>")
        assert dressed.ood_score == pytest.approx(guard(text).ood_score, abs=1e-3)


def test_the_default_encoder_follows_the_language(cli):
    things = ["Karte", "Rechnung", "Überweisung", "Zahlung", "Adresse", "Geheimzahl"]
    asks = ["Wo finde ich meine {}?", "Warum fehlt meine {}?", "Ich möchte meine {} ändern", "Meine {} ist falsch"]
    tiny.write_csv(Path("de.csv"), text=[ask.format(thing) for ask in asks for thing in things])
    cli("fit", "in_dist=de.csv", "bundle_model=false", "backbone.depth=2")
    assert "not in English: using backbone=multilingual_minilm" in cli.said
    assert "multilingual" in Path("guard/guard.json").read_text()


def test_a_folder_of_documents_gives_a_threshold_for_questions(cli):
    pages = Path(__file__).parents[2] / "docs"
    for name in ("guarding", "methods", "file-formats", "sweeps", "embeddings", "configuration"):
        Path(f"manual/{name[:1]}").mkdir(parents=True, exist_ok=True)
        Path(f"manual/{name[:1] * (name != 'sweeps')}/{name}.md").write_bytes((pages / f"{name}.md").read_bytes())
    cli("fit", "in_dist=manual")
    assert "Read 6 texts" in cli.said and "sections" in cli.said
    guard = Guard.load("guard")
    on = ["Which file formats can be read?", "How is the rejection threshold set?", "What is Mahalanobis distance?"]
    off = ["How do I bake sourdough bread?", "Who wrote Emma?", "cheap hotels in Lisbon"]
    assert [verdict.is_ood for verdict in guard(on + off)] == [False] * 3 + [True] * 3 and not guard.classes

    batch = transformers.AutoTokenizer.from_pretrained("guard/backbone")(on + off, padding=True, return_tensors="pt")
    scores = guard.as_module()(batch.input_ids, batch.attention_mask, characters_of(on + off))[0]
    assert scores.tolist() == pytest.approx([verdict.ood_score for verdict in guard(on + off)], abs=1e-3)


def test_evaluate_reads_the_start_unless_asked(cli, encoder_folder):
    own = [words(BANKING, 300, at) for at in range(150)]
    tiny.write_csv(Path("own.csv"), text=own[:120])
    tiny.write_csv(Path("mixed.csv"), text=[f"{text} {words(tiny.OTHER, 150, text)}" for text in own[120:]])
    task = [f"backbone.name={encoder_folder}", "in_dist=own.csv", "ood_test=mixed.csv", "logger=none", "pooling=mean"]
    cli("evaluate", *task, "hydra.run.dir=start")
    cli("evaluate", *task, "read=whole", "hydra.run.dir=whole")
    assert pd.read_csv("start/results.csv").auroc[0] < 0.75 < 0.95 < pd.read_csv("whole/results.csv").auroc[0]
