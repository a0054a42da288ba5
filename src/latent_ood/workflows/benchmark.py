"""The rows of one evaluation: reference, OOD-train and test sets that share no text."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any

import xxhash
from pydantic import Field

from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.backbone.record import TrainingRecord
from latent_ood.core.checks import Count, checked
from latent_ood.core.errors import LatentOODError
from latent_ood.core.texts import Text
from latent_ood.data.corpus import Corpus, joined
from latent_ood.data.layout import SETTINGS
from latent_ood.data.sources import Source
from latent_ood.data.splits import per_class, sample_of_every_class
from latent_ood.data.traffic import Traffic
from latent_ood.workflows.selection import Selection

log = logging.getLogger(__name__)


_Contamination = Annotated[float, Field(ge=0, lt=1, description="a number from 0 to below 1")]


@dataclass(frozen=True)
class Task:
    """What to draw."""

    selection: Selection
    ood_test: Sequence[Source] = ()
    ood_train: Source | None = None
    traffic: Source | None = None
    max_train: int | None = None
    max_test: int | None = None
    contamination: float = 0.0
    ood_validation: Sequence[Source] | None = None
    """With `split=validation`, the sets that stand in for `ood_test`."""

    def settings(self, checkpoint: Checkpoint | None) -> dict[str, Any]:
        """What makes it this task and no other. The seed and what only some detectors learn from are left out."""
        selection, known = self.selection, self.selection.known_classes
        if known == "model" and (record := checkpoint and TrainingRecord.read(checkpoint.folder)):
            known = record.about.get("known_classes", known)
        if isinstance(known, list):
            known = replace(selection, known_classes=known).classes(None)  # By name, though they were given by number.
        layout = asdict(selection.library.layout)
        return {
            "in_dist": selection.source.name,
            "known_classes": known,
            "ood_test": sorted(source.name for source in self.ood_test) or None,
            **{name: getattr(selection, name) for name in ("shots", "ood_flags", "split")},
            "test_share": selection.test_share or 0.2,
            **self._binding_limits(),
            "contamination": float(self.contamination) or None,
            "_contaminant": selection.library.digest(self.ood_train) if self.contamination and self.ood_train else None,
            **{name: layout[name] for name in SETTINGS},
            "_data": [
                selection.library.digest(source) for source in (selection.source, *sorted(self.ood_test, key=str))
            ],
            "_validation": [selection.validation_share, *map(selection.library.digest, self.ood_validation or ())]
            if selection.split == "validation"
            else None,
        }

    def test_texts(self) -> set[int]:
        """Those of `split=test`, whatever the classes."""
        return {text for rows in self._test_sets() for text in rows.identities}

    def _test_sets(self) -> list[Corpus]:
        selection = replace(self.selection, split="test", ood_flags=())
        own = (selection.rows("test", None), selection.marked("test"))
        others = (selection.other(source, "ood_test", divided=source == self.ood_train) for source in self.ood_test)
        return [rows for rows in (*own, *others) if rows]

    def _binding_limits(self) -> dict[str, int | None]:
        """A limit that leaves no row out makes no other task."""
        train = replace(self.selection, split="test").required_rows("train", None)
        sizes = {
            "max_train": len(train) * (not self.selection.shots),
            "max_test": max(map(len, self._test_sets()), default=0),
        }
        limits = {name: checked(name, getattr(self, name), Count | None) for name in sizes}
        return {name: limit if limit and limit < sizes[name] else None for name, limit in limits.items()}

    def ood_sets(self, classes: list[str] | None) -> dict[str, Corpus]:
        selection, outside = self.selection, self.selection.own_ood_sets(classes)
        replaced = selection.split == "validation" and self.ood_validation is not None
        if replaced and any(source in self.ood_test for source in self.ood_validation or ()):
            raise LatentOODError("A set is in both ood_validation and ood_test, whose rows must differ.")
        for source in (self.ood_validation or ()) if replaced else self.ood_test:
            if source.name in (selection.source.name, *outside):
                raise LatentOODError(f"Two test sets would both be named {source.name!r}. Rename or drop one.")
            reading = replace(selection, split="test") if replaced else selection
            outside[source.name] = reading.other(source, "ood_test", divided=source == self.ood_train)
        if not outside:
            raise LatentOODError(
                "There is no OOD test set. Give ood_test=[...], ood_label=, known_classes= or ood_flags=."
            )
        return outside

    def contaminated(self, reference: Corpus, classes: list[str] | None, tested: set[int]) -> Corpus:
        """`reference` and OOD train rows of the test sets' kinds, each of which joins its nearest class."""
        share, selection = checked("contamination", self.contamination, _Contamination), self.selection
        if not share:
            return reference
        if not (count := round(len(reference) * share / (1 - share))):
            raise LatentOODError(f"contamination={share:g} of {len(reference)} reference rows is less than one row.")
        others = (selection.other(source, "train", divided=source == self.ood_train) for source in self.ood_test)
        pool = joined(selection.own_ood_train(classes), *others)
        pool = pool and pool.without(tested)
        if not pool and self.ood_train:
            pool = selection.other(self.ood_train, "train").without(tested)
        if not pool or len(pool) < count:
            raise LatentOODError(
                f"contamination={share:g} needs {count:,} OOD rows that are not test rows, and there are "
                f"{len(pool or ()):,}. Hold classes out with known_classes=, or give such rows as ood_train=."
            )
        log.info("Added %d OOD rows to the reference's %d.", count, len(reference))
        return joined(reference, replace(pool.sample(count, selection.seed), labels=None)) or reference


@dataclass(frozen=True, eq=False)
class Benchmark:
    reference: Corpus
    ood_train: Corpus | None
    inside: Corpus
    outside: dict[str, Corpus]
    calibration: Corpus | None
    """In-distribution validation rows that nothing learns from or is tested on."""
    seen: set[int]
    """The texts that the model was trained on."""
    known_share: float
    """Of the source's classes."""
    traffic: Traffic | None = None

    @classmethod
    def draw(cls, task: Task, checkpoint: Checkpoint | None = None, uses_ood: bool = False) -> "Benchmark":
        selection, seed = task.selection, task.selection.seed
        max_train, max_test = (checked(name, getattr(task, name), Count | None) for name in ("max_train", "max_test"))
        if not uses_ood and not task.contamination:
            task = replace(task, ood_train=None)
        if selection.source in (task.ood_train, *task.ood_test):
            raise LatentOODError(f"{selection.source.name!r} is in_dist, so it cannot also be ood_train or ood_test.")
        classes, record = selection.classes(checkpoint), checkpoint and TrainingRecord.read(checkpoint.folder)
        seen = set(record.seen if record else ())

        protected = task.test_texts() if selection.split == "validation" else set()
        also = f"are also {'validation or ' * bool(protected)}test rows"

        def drawn(rows: Corpus) -> Corpus:
            rows = _apart(rows, protected, "are also test rows")
            return _apart(rows, seen, "the model was trained on").sample(max_test, seed)

        inside = drawn(selection.required_rows("test", classes))
        outside = {name: drawn(rows) for name, rows in task.ood_sets(classes).items()}
        tested = protected.union(*(rows.identities for rows in (inside, *outside.values())))

        train = selection.required_rows("train", classes)
        if selection.shots:
            reference = per_class(_apart(train, tested, also), selection.shots, seed)
            if len(reference) < selection.shots * max(len(reference.classes), 1):
                log.warning("Some classes have fewer than shots=%d rows, and give all they have.", selection.shots)
        else:
            reference = _apart(sample_of_every_class(train, max_train, seed), tested, also)
        examples = None
        if task.ood_train and uses_ood:
            examples = selection.other(task.ood_train, "train", divided=task.ood_train in task.ood_test)
            examples = _apart(examples.sample(max_train, seed), tested, also)
        for name, rows in {"test": inside, "ood_train": examples, **outside}.items():
            if rows is not None and not rows:
                raise LatentOODError(f"The set {name!r} has no rows left once it is kept apart from the others.")
        calibration = None
        if selection.library.validates_apart(selection.source, "test") and not task.traffic and not selection.shots:
            calibration = selection.rows("calibration", classes)
            calibration = calibration and calibration.without(tested | seen | set(reference.identities))
        known_share = len(classes) / len(selection.required_rows("train", None).classes) if classes else 1.0
        reference = task.contaminated(reference, classes, tested)
        benchmark = cls(reference, examples, inside, outside, calibration, seen, known_share)
        if task.traffic is None:
            return benchmark
        live = _apart(selection.traffic(task.traffic, reference, classes), tested, also)
        if not live:
            raise LatentOODError(f"Every row of the traffic {task.traffic.name!r} is a test row. Give other rows.")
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
    def test_key(self) -> str:
        """Equal for benchmarks with the same test rows, whose scores can be paired."""
        sets = {"": self.inside, **self.outside}
        return xxhash.xxh3_64_hexdigest(repr({name: rows.identities for name, rows in sets.items()}).encode())


def _apart(rows: Corpus, others: set[int], why: str) -> Corpus:
    kept = rows.without(others)
    if len(kept) < len(rows):
        log.info("Left out %d rows of %s that %s.", len(rows) - len(kept), rows.origin, why)
    return kept
