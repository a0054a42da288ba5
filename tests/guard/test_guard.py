import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
import tiny
import transformers

from latent_ood import Guard, LatentOODError
from latent_ood.detectors import Detector, Length

TEXTS, LABELS = tiny.tickets(150)
NEW = tiny.tickets(30, seed=1)[0] + tiny.sentences(tiny.OTHER, 30)


@pytest.fixture(scope="module")
def guard(encoder_folder):
    return Guard.fit(TEXTS, LABELS, backbone=encoder_folder)


def scores(verdicts):
    return [verdict.ood_score for verdict in verdicts]


def test_a_real_encoder_with_ten_examples_a_class():
    openings = ["how do i", "please help me", "i want to", "can you", "i need to"]
    asks = {
        "card": ["freeze my card", "replace my lost card"],
        "pin": ["reset my pin", "change my pin code"],
        "transfer": ["send money abroad", "cancel a transfer"],
        "loan": ["repay my loan early", "apply for a loan"],
    }
    rows = [(f"{opening} {ask}", label) for label, some in asks.items() for ask in some for opening in openings]
    guard = Guard.fit(*zip(*rows, strict=True))
    inside, outside = guard(["could you help me freeze my card", "the volcano erupted overnight"])
    assert inside.predicted_label == "card"
    assert outside.is_ood
    assert inside.ood_score < outside.ood_score


def test_label_and_verdict_come_from_one_pass(classifier_folder, passes):
    guard = Guard.fit(TEXTS, LABELS, backbone=classifier_folder, unseen=True)
    passes.clear()
    verdicts = guard(NEW)
    dressed = sum(reading.text != reading.given for reading in guard.windowed.read(NEW))  # Those take a second.
    assert sum(passes) == len(NEW) + dressed < 1.2 * len(NEW)
    expected = transformers.pipeline("text-classification", str(classifier_folder))(NEW)
    assert [verdict.predicted_label for verdict in verdicts] == [row["label"] for row in expected]


def test_blank_texts_are_rejected_in_their_place(guard):
    verdicts = guard([None, TEXTS[0], "  ", "card " * 100_000])
    assert [verdict.ood_score is None for verdict in verdicts] == [True, False, True, False]
    assert verdicts[0].is_ood and verdicts[2].is_ood and verdicts[3].truncated
    assert guard([]) == []
    assert [guard(TEXTS[0])] == guard([TEXTS[0]]) == guard({"text": TEXTS[0]})


def test_tables_are_read_by_the_column_that_was_fitted(encoder_folder):
    guard = Guard.fit(pd.DataFrame({"issue": TEXTS}), backbone=encoder_folder, text_column="issue")
    assert guard(pd.DataFrame({"message": "x", "issue": NEW})) == guard(NEW)


def test_nearest_rows_are_those_given_to_fit(encoder_folder):
    texts = ["", *TEXTS, TEXTS[0], "rain storm snow"]
    guard = Guard.fit(texts, backbone=encoder_folder, calibration=NEW[:30], detector=Length(ood_is="shorter"))
    accepted, rejected = guard([max(TEXTS, key=len), "rain storm snow"], nearest=2)
    assert (accepted.nearest_rows, rejected.nearest_rows[0], len(rejected.nearest_rows)) == ((), 152, 2)


def test_threads_can_share_a_guard(guard):
    expected = [guard([text])[0].ood_score for text in NEW]
    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(lambda text: guard([text])[0].ood_score, NEW * 2)) == pytest.approx(
            expected * 2, abs=1e-4
        )


def test_pairs(translator_folder, guard):
    pairs = list(zip(TEXTS, reversed(TEXTS), strict=True))
    on_pairs = Guard.fit(pairs, backbone=translator_folder)
    assert len(set(scores(on_pairs([(NEW[0], NEW[1]), (NEW[0], NEW[2])])))) == 2
    with pytest.raises(LatentOODError, match="fitted on pairs"):
        on_pairs(NEW)
    with pytest.raises(LatentOODError, match="fitted on single texts"):
        guard(pairs)


def test_a_moved_guard_scores_the_same_without_its_models_folder(encoder_folder):
    model = shutil.copytree(encoder_folder, Path("model"))
    guard = Guard.fit(TEXTS, LABELS, backbone=model)
    guard.save("guard")
    shutil.rmtree(model)
    loaded = Guard.load(Path("guard").rename("ailleurs é"))
    assert scores(loaded(NEW)) == pytest.approx(scores(guard(NEW)), abs=1e-5)
    loaded.recalibrated(false_rejection_rate=0.2).save("ailleurs é")
    assert Guard.load("ailleurs é").false_rejection_rate == 0.2


def test_no_training_text_is_stored(guard):
    guard.save("guard")
    content = b"".join(file.read_bytes() for file in Path("guard").rglob("*.*"))
    assert not any(text.encode() in content for text in TEXTS)


def test_another_backbone_is_refused(guard, tmp_path, encoder_folder):
    guard.save("guard")
    assert len(Guard.load("guard", backbone=encoder_folder)(NEW)) == 60
    with pytest.raises(LatentOODError, match="fingerprint"):
        Guard.load("guard", backbone=tiny.save_model(tmp_path / "other", seed=1))


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("guard.safetensors", lambda content: content[:-4] + b"oops", "guard is damaged"),
        ("guard.json", lambda content: content[:200], "guard is damaged"),
        ("guard.json", lambda content: content.replace(b"0.05", b"0.95"), "guard is damaged"),
        ("guard.json", lambda content: content.replace(b'"format": 2', b'"format": 99'), "guard has format version 99"),
    ],
)
def test_a_damaged_or_newer_guard_is_refused_by_name(guard, name, damage, message):
    guard.save("guard")
    Path("guard", name).write_bytes(damage(Path("guard", name).read_bytes()))
    with pytest.raises(LatentOODError, match=message):
        Guard.load("guard")


def test_a_folder_of_other_files_is_never_replaced(guard):
    guard.save("guard")
    Path("guard/notes.txt").write_text("mine")
    with pytest.raises(LatentOODError, match="more than a guard"):
        guard.save("guard")
    assert Path("guard/notes.txt").read_text() == "mine"


class Norm(Detector):
    def _score(self, latents):
        return latents.mean[:, -1].norm(dim=1)


def test_an_outside_class_loads_only_when_named(encoder_folder):
    guard = Guard.fit(TEXTS, backbone=encoder_folder, detector=Norm())
    guard.save("guard")
    with pytest.raises(LatentOODError, match=r"Norm.*trusted_classes"):
        Guard.load("guard")
    assert Guard.load("guard", trusted_classes=[Norm])(NEW) == guard(NEW)
