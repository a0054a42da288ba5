"""An encoder joined to a calibrated detector, and the verdicts that they give."""

import copy
import functools
import inspect
import logging
import pkgutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

import torch

from latent_ood.backbone.settings import Backbone
from latent_ood.calibration.conformal import checked_rate, require_rows
from latent_ood.calibration.detector import CalibratedDetector
from latent_ood.compute.devices import chosen_device, device_for_scores, survive_forks
from latent_ood.core.checks import Seed, checked, require_known
from latent_ood.core.errors import LatentOODError, first_line
from latent_ood.core.texts import Text, is_blank, is_vector, kind_of
from latent_ood.data.corpus import from_python
from latent_ood.data.frames import rereadable_rows
from latent_ood.data.layout import SETTINGS, Layout
from latent_ood.data.traffic import known_in_scope
from latent_ood.detectors import Detector
from latent_ood.encoders import Embed, Encoder
from latent_ood.encoders.extended import extended_for
from latent_ood.encoders.windowed import Encoded, WindowedEncoder
from latent_ood.guard import files
from latent_ood.guard.description import threshold_account
from latent_ood.guard.fitting import Read, fit_parts
from latent_ood.guard.plan import Examples
from latent_ood.guard.rows import usable_for_calibration
from latent_ood.guard.scorer import scorer
from latent_ood.reading import Reading
from latent_ood.storage import kinds
from latent_ood.storage.outputs import Output

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Verdict:
    is_ood: bool
    p_value: float
    """The share of in-distribution texts that score at least as high."""
    ood_score: float | None
    """None for a blank text, which is always rejected."""
    predicted_label: str | None = None
    truncated: bool = False
    """Whether part of the text was left unread."""
    nearest_rows: tuple[int, ...] = ()
    """If asked for, and the text is rejected: the most similar rows given to `fit`, counted from 0."""
    label_confidence: float | None = None
    """The chance that `predicted_label` is right, if the text is in scope."""
    top_labels: tuple[tuple[str, float], ...] = ()
    """The three likeliest labels with their chances, best first."""
    furthest_part: str | None = None
    """Of a text that is read in several windows, the one that is furthest from the reference's subject."""


_BLANK = Verdict(is_ood=True, p_value=0.0, ood_score=None)
_TOP_LABELS = 3


class Guard:
    """Rejects texts that are out of distribution, and in-distribution ones at most at the chosen rate.

    Make one with `fit` or `load`, and call it. Threads and forked processes can share a guard.
    """

    def __init__(
        self, encoder: Encoder, calibrated: CalibratedDetector, inputs: files.Inputs, meaning: Encoder | None = None
    ) -> None:
        survive_forks()
        self.encoder, self.calibrated, self.inputs = encoder.for_serving(), calibrated, inputs
        self.meaning = meaning and meaning.for_serving()
        extended = extended_for(calibrated.detector, self.encoder, self.meaning)
        self.windowed = WindowedEncoder(extended, inputs.reader, calibrated.detector)

    @classmethod
    def fit(
        cls,
        texts: Any,
        labels: Iterable[Any] | None = None,
        *,
        backbone: str | Path | Backbone | Embed | None = None,
        detector: Detector | str = "fusion",
        aggregation: str | None = None,
        pooling: str | None = None,
        false_rejection_rate: float = 0.05,
        calibration: Any = None,
        traffic: Any = None,
        ood_label: str | int | None = None,
        unseen: bool = False,
        ood_train: Any = None,
        ood: Any = None,
        read: Read = "whole",
        meaning_model: str | Path | None = None,
        max_train: int | None = 20_000,
        seed: int = 0,
        device: str | torch.device | None = None,
        data_dir: str | Path | None = None,
        cache_dir: str | Path | None = None,
        trainer: Mapping[str, Any] | None = None,
        **layout: Any,
    ) -> "Guard":
        """Fit on in-distribution rows, and set the threshold by how rows score in a fit that did not see them.

        Args:
            texts: Texts or pairs in a list or series; a table; an array of vectors [rows, width]; or a source as
                the command line names it: a file, a folder, a preset or a hub id.
            labels: A class for each row, if `texts` does not have them.
            backbone: A preset such as "mpnet", a hub id, a folder, `Backbone.named("mpnet", depth=6)`, or a function
                from a list of texts to an array [texts, width]. By default "minilm" or, for
                texts that are not in English, "multilingual_minilm"; and none for vectors.
            detector: A preset such as "lilo", or a `Detector`.
            aggregation: For a preset distance: "mean", "last", "exponential" or "lilo".
            pooling: For a preset distance: "cls" or "mean".
            false_rejection_rate: The share of in-distribution texts that may be rejected.
            calibration: Rows that set the threshold, in any form that `texts` takes. By default the in-scope
                `traffic`, else the source's validation split, else `texts` out of fold.
            traffic: Live rows, in any form that `texts` takes: with labels, without, or some of each.
            ood_label: The label that marks a row of any table as out of scope.
            unseen: True if the backbone, though fine-tuned elsewhere, saw none of `texts`.
            ood_train: OOD examples, in any form that `texts` takes, for detectors that learn from them.
            ood: Another name for `ood_train`.
            read: "whole" reads all of a text, without markup, greetings and slips; "start" reads its first
                `max_length` tokens as they are.
            meaning_model: For fusion on pairs: a multilingual sentence encoder, such as "labse".
            max_train: The most rows to fit on, or None for all.
            seed: Decides the folds, and a preset detector's draws.
            device: Such as "cpu" or "cuda:1". By default a GPU if there is one.
            data_dir: Where presets are read from, before the hub.
            cache_dir: Keeps the latents, so that a later fit need not run the model again.
            trainer: Arguments of the Lightning `Trainer` that fills `cache_dir`.
            **layout: How a table is read: `text_column`, `label_column`, `encoding` and the rest.
        """
        from latent_ood.guard.arguments import Reader, encoder_for
        from latent_ood.presets import named

        _require_settings(cls.fit, layout)
        if ood is not None and ood_train is not None:
            raise LatentOODError("ood= and ood_train= are two names for the same examples. Pass one.")
        unfitted = named.detector(detector, checked("seed", seed, Seed), aggregation, pooling)
        place = chosen_device(device, trainer)
        reader, texts = Reader.of(Layout(**layout, ood_label=ood_label), data_dir, cache_dir), rereadable_rows(texts)
        # The default backbone depends on the rows, and how rows are read may depend on the backbone.
        rows_by = functools.cache(lambda reader: reader.in_dist(texts, labels))
        given_vectors = reader.holds_vectors(texts)
        encoder = encoder_for(backbone, given_vectors, lambda: rows_by(reader)[0], device, cache_dir, trainer)
        reader = reader.for_encoder(encoder)
        in_dist, validation = rows_by(reader)
        examples = Examples(
            in_dist,
            reader.beside("calibration", calibration, in_dist),
            validation,
            reader.beside("ood_train", ood if ood_train is None else ood_train, in_dist) if unfitted.uses_ood else None,
            reader.beside("traffic", traffic, in_dist),
            unseen or in_dist.is_demo,
        )
        settings: dict[str, Any] = {"false_rejection_rate": false_rejection_rate, "max_train": max_train, "seed": seed}
        if meaning_model is not None:
            settings["meaning"] = encoder_for(meaning_model, False, lambda: in_dist, device, cache_dir, trainer)
        guard = cls(*fit_parts(examples, encoder, unfitted, device=place, read=read, **settings))
        log.info("%s", guard.threshold_account)
        return guard

    @classmethod
    def load(
        cls,
        path: str | Path,
        *,
        backbone: str | Path | Embed | None = None,
        device: str | torch.device | None = None,
        trust_remote_code: bool = False,
        trusted_classes: Iterable[type | str] | type | str = (),
        **unknown: Any,
    ) -> "Guard":
        """Open a guard's folder.

        Args:
            path: The folder.
            backbone: Where the same model is now, or the function that the guard was fitted with.
            device: Such as "cpu" or "cuda:1". By default a GPU if there is one.
            trust_remote_code: Whether a model's own code may run.
            trusted_classes: The classes of your own detector, or their import paths, if the guard has one.
        """
        require_known(unknown, _keywords(cls.load), "Guard.load")
        backbone = Backbone.named(backbone).name if isinstance(backbone, str) else backbone
        place = chosen_device(device)
        parts = files.load(Path(path).expanduser(), backbone, trust_remote_code, _classes(trusted_classes), place)
        parts.calibrated.to(device_for_scores(place))
        return cls(*parts)

    def save(self, path: str | Path, *, bundle_model: bool = True) -> None:
        """Write a folder, or replace an earlier guard. Without `bundle_model`, a hub model is named and not copied."""
        with Output(Path(path).expanduser(), kinds.GUARD).claimed() as output:
            files.save(output, self.parts, bundle_model)

    @property
    def parts(self) -> files.Parts:
        return files.Parts(self.encoder, self.calibrated, self.inputs, self.meaning)

    @property
    def false_rejection_rate(self) -> float:
        return self.calibrated.false_rejection_rate

    @property
    def classes(self) -> list[str]:
        """The labels that it can predict."""
        return self.calibrated.classes

    @property
    def threshold_account(self) -> str:
        """Which rows set the threshold, and how sure it is."""
        return threshold_account(self.calibrated, self.inputs)

    def recalibrated(self, texts: Any = None, *, false_rejection_rate: float | None = None, **layout: Any) -> "Guard":
        """The same detector, with its threshold set from new in-distribution texts, at a new rate, or both."""
        _require_settings(self.recalibrated, layout)
        rate = self.false_rejection_rate if false_rejection_rate is None else checked_rate(false_rejection_rate)
        if texts is None:
            return Guard(self.encoder, self.calibrated.recalibrated(rate=rate), self.inputs, self.meaning)
        reading = self.layout(**layout).with_any_labels(layout.get("label_column"), self.inputs.label_column)
        rows = from_python(Path(texts) if isinstance(texts, str) else texts, reading).without_blanks()
        rows = usable_for_calibration(known_in_scope(rows, self.classes), None, set(self.inputs.seen.tolist()))
        require_rows(len(rows), rate, "Add rows, or raise false_rejection_rate.")
        inputs = copy.copy(self.inputs)
        inputs.threshold_from = "calibration"
        encoded = self.windowed.encode(self.windowed.read(self._of_its_kind(rows.texts)))
        return Guard(self.encoder, self.calibrated.recalibrated(*encoded, rate=rate), inputs, self.meaning)

    @overload
    def __call__(self, texts: str, *, nearest: int = 0, **layout: Any) -> Verdict: ...
    @overload
    def __call__(self, texts: Any, *, nearest: int = 0, **layout: Any) -> list[Verdict]: ...
    @torch.inference_mode()
    def __call__(self, texts: Any, *, nearest: int = 0, **layout: Any) -> Verdict | list[Verdict]:
        """A verdict for one string or one vector; a list of them for a list, a table, an array or a file's `Path`.

        `nearest` reference rows are listed for each text that is rejected.
        """
        if isinstance(texts, str) or is_vector(texts):
            return self([texts], nearest=nearest, **layout)[0]
        if layout:
            _require_settings(self.__call__, layout)
        checked("nearest", nearest, Seed)
        rows = from_python(texts, self.layout(**layout)).texts
        blank = list(map(is_blank, rows))
        chunks = self.windowed.chunks(self._of_its_kind([text for text, no in zip(rows, blank, strict=True) if not no]))
        verdicts = (verdict for chunk in chunks for verdict in self._judge(*chunk, nearest))
        return [_BLANK if is_so else next(verdicts) for is_so in blank]

    def as_module(self) -> torch.nn.Module:
        """The guard as a function of tensors, for `torch.export`: see `scorer`."""
        return scorer(self.encoder, self.calibrated)

    def layout(self, **options: Any) -> Layout:
        """How a table is read for this guard: by the columns that it was fitted on, if the table has them."""
        reading = Layout(**options, translates=self.inputs.takes == "pairs", wants_vectors=not self.encoder.reads_texts)
        return reading.for_texts(self.inputs.columns)

    def _of_its_kind(self, rows: Sequence[Text]) -> Sequence[Text]:
        takes = self.inputs.takes
        if self.encoder.checkpoint and (other := next((kind for kind in map(kind_of, rows) if kind != takes), None)):
            raise LatentOODError(
                "This guard was fitted on pairs: give a source and a translation (translation_column=)."
                if takes == "pairs"
                else f"This guard was fitted on single texts, and got {other}."
            )
        return rows

    def _judge(self, readings: Sequence[Reading], encoded: Encoded, nearest: int) -> list[Verdict]:
        latents, judged = encoded.latents, self.calibrated.judge(*encoded)
        explained = nearest and judged.is_ood.any()
        neighbours = iter(
            self.calibrated.reference_.nearest(latents[judged.is_ood.cpu()], nearest) if explained else ()
        )
        names: list[Any] = [*self.classes, None]
        truncated = [reading.truncated for reading in readings]
        if self.inputs.reader is None and latents.truncated is not None:
            truncated = latents.truncated.tolist()
        best = judged.label_chances.sort(dim=1, descending=True, stable=True)
        columns = (*judged[:4], best.indices[:, :_TOP_LABELS], best.values[:, :_TOP_LABELS], judged.furthest)
        return [
            Verdict(
                is_ood,
                p_value,
                score,
                names[label],
                cut,
                nearest_rows=tuple(next(neighbours, ())) if is_ood else (),
                label_confidence=chances[0] if chances else None,
                top_labels=tuple(zip(map(names.__getitem__, places), chances, strict=True)),
                furthest_part=reading.windows[at] if len(reading.windows) > 1 else None,
            )
            for score, p_value, is_ood, label, places, chances, at, cut, reading in zip(
                *(column.tolist() for column in columns), truncated, readings, strict=True
            )
        ]


def _classes(given: Iterable[type | str] | type | str) -> list[type]:
    try:
        items = [given] if isinstance(given, str | type) else given
        return [item if isinstance(item, type) else pkgutil.resolve_name(item) for item in items]
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise LatentOODError(f"trusted_classes cannot be imported: {first_line(error)}.") from error


def _keywords(method: Any) -> list[str]:
    return [name for name, given in inspect.signature(method).parameters.items() if given.kind != given.VAR_KEYWORD]


def _require_settings(method: Any, layout: Mapping[str, Any]) -> None:
    require_known(layout, [*_keywords(method), *SETTINGS], method.__qualname__.removesuffix(".__call__"))
