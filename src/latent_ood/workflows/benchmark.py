"""The rows of one evaluation: reference, OOD-train and test sets that share no text."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import xxhash

from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.backbone.record import TrainingRecord
from latent_ood.core.checks import Count, checked
from latent_ood.core.errors import LatentOODError
from latent_ood.core.texts import Text
from latent_ood.data.corpus import Corpus, joined
from latent_ood.data.sources import Source
from latent_ood.data.traffic import Traffic
from latent_ood.workflows.selection import Selection

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Benchmark:
    reference: Corpus
    ood_train: Corpus | None
    inside: Corpus
    outside: dict[str, Corpus]
    traffic: Traffic | None = None

    @classmethod
    def draw(
        cls,
        selection: Selection,
        checkpoint: Checkpoint | None,
        ood_train: Source | None,
        ood_test: Sequence[Source],
        max_train: int | None,
        max_test: int | None,
        traffic: Source | None = None,
    ) -> "Benchmark":
        max_train, max_test = checked("max_train", max_train, Count | None), checked("max_test", max_test, Count | None)
        if selection.source in (ood_train, *ood_test):
            raise LatentOODError(f"{selection.source.name!r} is in_dist, so it cannot also be ood_train or ood_test.")
        classes, seed = selection.classes(checkpoint), selection.seed
        inside, outside = selection.required_rows("test", classes), selection.own_ood_sets(classes)
        for source in ood_test:
            if source.name in (selection.source.name, *outside):
                raise LatentOODError(f"Two test sets would both be named {source.name!r}. Rename or drop one.")
            outside[source.name] = selection.other(source, "ood_test", divided=source == ood_train)
        if not outside:
            raise LatentOODError(
                "There is no OOD test set. Give ood_test=[...], ood_label=, known_classes= or ood_flags=."
            )
        if record := checkpoint and TrainingRecord.read(checkpoint.folder):
            inside = _apart(inside, set(record.seen), "the model was trained on")
        inside = inside.sample(max_test, seed)
        outside = {name: rows.sample(max_test, seed) for name, rows in outside.items()}

        tested = _identities(inside, *outside.values())
        reference = selection.required_rows("train", classes).sample(max_train, seed)
        examples = selection.other(ood_train, "train", divided=ood_train in ood_test) if ood_train else None
        benchmark = cls(
            _apart(reference, tested, "are also test rows"),
            None if examples is None else _apart(examples.sample(max_train, seed), tested, "are also test rows"),
            inside,
            outside,
        )
        for name, rows in {"test": inside, "ood_train": benchmark.ood_train, **outside}.items():
            if rows is not None and not rows:
                raise LatentOODError(f"The set {name!r} has no rows left once it is kept apart from the others.")
        if traffic is None:
            return benchmark
        live = _apart(selection.traffic(traffic, reference, classes), tested, "are also test rows")
        if not live:
            raise LatentOODError(f"Every row of the traffic {traffic.name!r} is a test row. Give other rows.")
        return benchmark._with(Traffic.of(live, reference, seed))

    def _with(self, traffic: Traffic) -> "Benchmark":
        reference = joined(traffic.corrected(self.reference), traffic.in_scope)
        assert reference is not None
        examples = joined(self.ood_train, traffic.out_of_scope) or None
        return replace(self, reference=reference, ood_train=examples, traffic=traffic)

    @property
    def texts(self) -> list[Text]:
        sets = (
            self.reference,
            self.ood_train,
            self.traffic and self.traffic.unlabelled,
            self.inside,
            *self.outside.values(),
        )
        return [text for rows in sets if rows for text in rows.texts]

    @property
    def tested(self) -> set[int]:
        return _identities(self.inside, *self.outside.values())

    @property
    def test_key(self) -> str:
        """Equal for benchmarks with the same test rows, whose scores can be paired."""
        sets = {"": self.inside, **self.outside}
        return xxhash.xxh3_64_hexdigest(repr({name: rows.identities for name, rows in sets.items()}).encode())


def _identities(*sets: Corpus) -> set[int]:
    return {text for rows in sets for text in rows.identities}


def _apart(rows: Corpus, others: set[int], why: str) -> Corpus:
    kept = rows.without(others)
    if len(kept) < len(rows):
        log.info("Left out %d rows of %s that %s.", len(rows) - len(kept), rows.origin, why)
    return kept
