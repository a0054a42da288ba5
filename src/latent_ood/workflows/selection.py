"""The in-distribution rows of a job, and the OOD rows that its own corpus holds."""

import itertools
import logging
from dataclasses import dataclass, replace
from typing import Literal

from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.backbone.record import TrainingRecord
from latent_ood.core.checks import Count, Seed, checked
from latent_ood.core.errors import LatentOODError
from latent_ood.data.corpus import Corpus
from latent_ood.data.sources import Library, Source
from latent_ood.data.splits import choose_classes, divide, set_aside

log = logging.getLogger(__name__)

HELD_OUT, FLAGGED, OUT_OF_SCOPE = "held_out", "flagged", "out_of_scope"
_TEST_SHARE = 0.2
Split = Literal["test", "validation"]


@dataclass(frozen=True)
class Selection:
    library: Library
    source: Source
    known_classes: object = None
    ood_flags: tuple[str, ...] = ()
    test_share: float | None = None
    seed: int = 0
    split: Split = "test"
    """With "validation", the part "test" is validation rows, and no other part holds a test row."""
    validation_share: float = 0.2
    shots: int | None = None

    def __post_init__(self) -> None:
        checked("seed", self.seed, Seed)
        checked("split", self.split, Split)
        checked("shots", self.shots, Count | None)

    def rows(self, part: str, classes: list[str] | None, *, divided: bool = True) -> Corpus | None:
        """The in-distribution rows of `part`. Unless `divided`, a source of one table gives all of them."""
        corpus = self._read(part, divided)
        if corpus is None:
            return None
        corpus = corpus.in_scope()
        if self.ood_flags:
            corpus = corpus.where(not flagged for flagged in _any_flag(corpus))
        if classes is not None:
            if corpus.labels is None:
                raise LatentOODError(f"known_classes needs labels, and {corpus.origin} has none.")
            if unlabelled := sum(label is None for label in corpus.labels):
                log.info("Left out %d unlabelled rows of %s: they may be of any class.", unlabelled, corpus.origin)
            corpus = corpus.of_classes(set(classes))
        return corpus

    def required_rows(self, part: str, classes: list[str] | None, *, divided: bool = True) -> Corpus:
        corpus = self.rows(part, classes, divided=divided)
        if not corpus:
            raise LatentOODError(f"No {part} rows of {self.source.name!r} are left by known_classes and ood_flags.")
        return corpus

    def marked(self, part: str, *, divided: bool = True) -> Corpus | None:
        """The rows of `part` that `ood_label` marks."""
        corpus = self._read(part, divided)
        return corpus and corpus.out_of_scope()

    def own_ood_train(self, classes: list[str] | None) -> Corpus | None:
        """The train rows that are not in distribution."""
        train, inside = self._read("train", True), set(self.required_rows("train", classes).rows)
        if train is None:
            return None
        unknown = (
            label is None and not mark
            for label, mark in zip(train.labels or (), train.outside or itertools.repeat(False), strict=False)
        )
        inside.update(itertools.compress(train.rows, unknown))
        return train.where(row not in inside for row in train.rows)

    def traffic(self, source: Source, in_dist: Corpus, classes: list[str] | None) -> Corpus:
        """Live rows. Those of a class that `known_classes` holds out are out of scope."""
        rows, train = self.library.beside(source, in_dist, "train"), self._read("train", False)
        if classes is None or train is None or not rows.labels:
            return rows
        rows, held_out = rows.spelt_as(train.classes), set(train.classes) - set(classes)
        labels, marked = rows.labels or [], rows.outside or [False] * len(rows)
        outside = [mark or label in held_out for mark, label in zip(marked, labels, strict=True)]
        return replace(rows, labels=[None if label in held_out else label for label in labels], outside=outside)

    def require_classes(self, rows: Corpus, who: str, otherwise: str = "") -> None:
        """Refuse rows of fewer than two classes, and name the setting that left so few."""
        if len(rows.classes) >= 2:
            return
        found = f"only the class {rows.classes[0]!r}" if rows.classes else "no labels"
        cause = f"{rows.origin} has {found}. Set label_column="
        if self.known_classes is not None:
            cause = f"known_classes keeps {found}. Name more"
        raise LatentOODError(f"{who} needs two classes or more, and {cause}{otherwise}.")

    def own_ood_sets(self, classes: list[str] | None) -> dict[str, Corpus]:
        """The test rows of the unknown classes, and those that are marked, and those with any flag and with each."""
        test, sets = self._read("test", True), {}
        if marked := self.marked("test"):
            sets[OUT_OF_SCOPE] = marked
        if test and classes is not None:
            sets[HELD_OUT] = test.of_classes(set(test.classes) - set(classes))
        if test and self.ood_flags:
            sets[FLAGGED] = test.where(_any_flag(test))
            if len(self.ood_flags) > 1:
                sets |= {name: test.where(values) for name, values in test.flags.items() if any(values)}
        return sets

    def classes(self, checkpoint: Checkpoint | None, *, must_match: bool = True) -> list[str] | None:
        """The known classes, or None for all. With `must_match`, they must be those that `checkpoint` learnt here."""
        train = self._read_split("train", False)
        record = TrainingRecord.read(checkpoint.folder) if checkpoint else None
        if self.known_classes == "model" and record is None:
            raise LatentOODError("known_classes=model needs a backbone that train.py made.")
        known = record.classes if record and self.known_classes == "model" else self.known_classes
        if train is None or (self.known_classes == "model" and known == train.classes):
            return None
        classes = None if known is None else choose_classes(train, known, self.seed)
        if record and train.labels and must_match:
            trained, asked = set(record.classes), set(classes or train.classes)
            same_corpus = trained <= set(train.classes) and not set(record.seen).isdisjoint(train.identities)
            if same_corpus and trained != asked:
                raise LatentOODError(
                    f"The backbone was trained on {len(trained)} classes of {self.source.name!r}, and this job would "
                    f"take {len(asked)} as known; they differ in {min(trained ^ asked)!r}. Pass known_classes=model."
                )
        return classes

    def other(self, source: Source, part: str, *, divided: bool = False) -> Corpus:
        """The "train" or "ood_test" texts of another source. `divided`: it serves for both fitting and testing."""
        library, validating = self.library, self.split == "validation" and (divided or part != "train")
        if validating and library.validates_apart(source, "ood_test"):
            return library.ood_rows(source, "train" if part == "train" else "calibration")
        undivided = library.is_undivided(source)
        if validating and undivided and not divided:
            raise LatentOODError(
                f"Every row of the OOD set {source.name!r} is a test row, so split=validation has none of it. Name "
                "other OOD texts with ood_validation=, or give a folder with a validation and a test file."
            )
        corpus = library.ood_rows(source, "train" if validating else part)
        if divided and undivided:
            corpus = self._divided(corpus)[part != "train" and not validating]
        return set_aside(corpus, self.validation_share)[part != "train"] if validating else corpus

    def _divided(self, corpus: Corpus) -> tuple[Corpus, Corpus]:
        return divide(corpus, _TEST_SHARE if self.test_share is None else self.test_share)

    def _read(self, part: str, divided: bool) -> Corpus | None:
        if self.split == "test":
            return self._read_split(part, divided)
        if part == "calibration":
            return None
        if self.library.validates_apart(self.source, "test"):
            return self._read_split("calibration" if part == "test" else part, divided)
        train = self._read_split("train", True)
        return train and set_aside(train, self.validation_share)[part == "test"]

    def _read_split(self, part: str, divided: bool) -> Corpus | None:
        corpus = self.library.read(self.source, part, flags=self.ood_flags)
        if corpus and divided and self.library.is_undivided(self.source):
            return self._divided(corpus)[part == "test"]
        return corpus


def _any_flag(corpus: Corpus) -> list[bool]:
    return [any(row) for row in zip(*corpus.flags.values(), strict=True)]
