"""What users have stored. Never remake these files: a test that fails here needs a migration."""

import json
import shutil
from pathlib import Path

import pytest
import tiny
import torch
import xxhash

from latent_ood import Guard, LatentOODError, Latents
from latent_ood.core.component import FORMATS, declared_fields
from latent_ood.detectors import Fusion, VectorDetector
from latent_ood.guard import format_1
from latent_ood.storage import components
from latent_ood.storage.files import checksum

STORED = Path(__file__).parents[1] / "stored"
EXPECTED = json.loads((STORED / "format_1/expected.json").read_text())


class Median(VectorDetector):
    """As the manual shows, with a private attribute besides."""

    def _fit_vectors(self, vectors, classes):
        self.median_, self._offset = vectors.median(0).values, {"by": [1.5]}

    def _score_vectors(self, vectors, classes):
        return (vectors - self.median_).abs().sum(1) + self._offset["by"][0]


class Doubled(Fusion):
    def _score(self, latents):
        return 2 * super()._score(latents)


Median.__module__ = Doubled.__module__ = "my_detectors"


def read(folder):
    def each_value(content, bases):
        return {name: format_1.migrated(value, bases) for name, value in content.items()}

    return components.read(folder, each_value, [Median, Doubled])


def assert_as_expected(guard):
    verdicts = guard(EXPECTED["texts"])
    assert [verdict.ood_score for verdict in verdicts] == pytest.approx(EXPECTED["scores"], abs=1e-3)
    assert [[verdict.is_ood, verdict.predicted_label] for verdict in verdicts] == EXPECTED["verdicts"]


def test_a_guard_of_each_format_scores_the_same():
    guard = Guard.load(STORED / "format_1/guard")
    assert_as_expected(guard)
    guard.save("again")
    assert_as_expected(Guard.load("again"))
    assert_as_expected(Guard.load(STORED / "format_2/guard", backbone=STORED / "format_1/guard/backbone"))


@pytest.mark.parametrize("folder", ["format_1/detectors", "format_1/outside", "format_2/detectors"])
def test_every_detector_of_each_format_scores_the_same(folder):
    content = read(STORED / folder)
    latents = Latents(**content["latents"])
    for name, detector in content["detectors"].items():
        torch.testing.assert_close(detector.score(latents), content["scores"][name], rtol=1e-3, atol=1e-3, msg=name)


def test_a_guard_with_traffic_and_every_view_scores_the_same():
    guard = Guard.load(STORED / "format_2/with_traffic", backbone=STORED / "format_1/guard/backbone")
    found = [[verdict.ood_score, verdict.label_confidence] for verdict in guard(EXPECTED["texts"])]
    expected = json.loads((STORED / "format_2/with_traffic.json").read_text())
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3)


def test_a_guard_reads_and_scores_whole_texts_the_same():
    guard = Guard.load(STORED / "format_2/with_reader", backbone=STORED / "format_1/guard/backbone")
    expected = json.loads((STORED / "format_2/with_reader.json").read_text())
    assert [verdict.ood_score for verdict in guard(list(expected))] == pytest.approx(list(expected.values()), abs=1e-3)


def test_a_stored_guard_still_reads_only_the_start():
    guard, start = Guard.load(STORED / "format_1/guard"), "lost card " * 40
    assert guard(start + "snow").ood_score == guard(start + "loan").ood_score and guard(start).truncated
    assert guard("<p>lost card</p>").ood_score != guard("lost card").ood_score


def test_a_change_to_a_format_needs_a_new_version():
    found = {
        f"{form.kind} {form.version}": sorted(field.stored_as for field in declared_fields(kind).values())
        for kind, form in FORMATS.items()
    }
    assert json.loads((STORED / "format_2/fields.json").read_text()).items() <= found.items()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda entry: entry["fields"].pop("weights"), "combiner lacks the field 'weights'"),
        (lambda entry: entry["fields"].update(extra=1), "combiner has the unknown field 'extra'"),
        (lambda entry: entry["fields"].update(weights=[1.0]), "weights_ must be a Tensor"),
        (lambda entry: entry.update(version=2), "version 2 of 'combiner'.*Upgrade"),
        (lambda entry: entry.update(outside_class="os.system"), "trusted_classes"),
    ],
)
def test_state_is_checked_on_loading(change, message):
    folder = shutil.copytree(STORED / "format_2/guard", Path("guard"))
    description = json.loads((folder / "guard.json").read_text())
    change(description["content"]["calibrated"]["fields"]["detector"]["fields"]["combiner"])
    summed = json.dumps(description["content"], sort_keys=True) + checksum(folder / "guard.safetensors")
    description["checksum"] = xxhash.xxh3_128_hexdigest(summed.encode())
    (folder / "guard.json").write_text(json.dumps(description))
    with pytest.raises(LatentOODError, match=message):
        Guard.load(folder)


def test_a_model_and_its_guard_from_the_first_release():
    guard = Guard.load(STORED / "release_0_1/guard")
    refitted = Guard.fit(*tiny.tickets(300), backbone=STORED / "release_0_1/model", detector="mahalanobis")
    assert guard.classes == refitted.classes == list(tiny.TOPICS)
    assert len(guard.calibrated.calibration_) == len(refitted.calibrated.calibration_)
    assert (guard("lost card").label_confidence, guard("lost card").top_labels) == (None, ())


def test_the_trend_in_length_keeps_its_ends():
    content = json.loads((STORED / "format_1/guard/guard.json").read_text())["content"]
    old = content["detector"]["fields"] | {"shortest_": 1.0, "longest_": 3.0, "usual_": 2.0}
    new = format_1.migrated({"class": "Fusion", "fields": old}, {})["fields"]["combiner"]["fields"]
    assert [new[f"{end}_log_length"] for end in ("least", "mean", "most")] == [1, 2, 3]
