"""The in-distribution rows of a job, and the OOD rows that its own corpus holds."""

import logging
from dataclasses import dataclass, replace

from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.backbone.record import TrainingRecord
from latent_ood.core.checks import Seed, checked
from latent_ood.core.errors import LatentOODError
from latent_ood.data.corpus import Corpus
from latent_ood.data.sources import Library, Source
from latent_ood.data.splits import choose_classes, divide

log = logging.getLogger(__name__)

HELD_OUT, FLAGGED, OUT_OF_SCOPE = "held_out", "flagged", "out_of_scope"
_TEST_SHARE = 0.2


@dataclass(frozen=True)
class Selection:
    library: Library
    source: Source
    known_classes: object = None
    ood_flags: tuple[str, ...] = ()
    test_share: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        checked("seed", self.seed, Seed)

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
        train = self._read("train", False)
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
        """The texts of another source. One table is divided only if it serves for both fitting and testing."""
        corpus = self.library.ood_rows(source, part)
        if divided and self.library.is_undivided(source):
            return self._divided(corpus)[part != "train"]
        return corpus

    def _divided(self, corpus: Corpus) -> tuple[Corpus, Corpus]:
        return divide(corpus, _TEST_SHARE if self.test_share is None else self.test_share)

    def _read(self, part: str, divided: bool) -> Corpus | None:
        corpus = self.library.read(self.source, part, flags=self.ood_flags)
        if corpus and divided and self.library.is_undivided(self.source):
            return self._divided(corpus)[part == "test"]
        return corpus


def _any_flag(corpus: Corpus) -> list[bool]:
    return [any(row) for row in zip(*corpus.flags.values(), strict=True)]
