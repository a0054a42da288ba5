"""Fitting a guard, and asking it for verdicts."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from latent_ood import detectors
from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.backbone.encoder import LatentEncoder
from latent_ood.backbone.settings import DEFAULT_ENCODER, Backbone
from latent_ood.conformal import checked_rate, p_values, require_rows
from latent_ood.data.corpus import Corpus, from_python
from latent_ood.data.layout import Layout
from latent_ood.errors import LatentOODError, choice, optional_whole, whole
from latent_ood.extraction import Extractor, check_needs
from latent_ood.guard import files
from latent_ood.guard.explain import Explainer
from latent_ood.guard.rows import divide_for_calibration, rows_seen_by, usable_for_calibration
from latent_ood.kernels import best_device
from latent_ood.latents import Latents
from latent_ood.storage import kinds
from latent_ood.storage.outputs import Output
from latent_ood.texts import Text, is_blank, parts

_CHUNK_ROWS = 1024


@dataclass(frozen=True)
class Verdict:
    is_ood: bool
    p_value: float
    """The share of in-distribution texts that score at least as high."""
    ood_score: float | None
    """None for a blank text, which is always rejected."""
    predicted_label: str | None = None
    truncated: bool = False
    nearest_rows: tuple[int, ...] = ()
    """If asked for, and the text is rejected: the most similar rows given to `fit`, counted from 0."""


_BLANK = Verdict(is_ood=True, p_value=0.0, ood_score=None)


class Guard:
    """Rejects texts that are out of distribution, and in-distribution ones at most at the chosen rate.

    Texts may be a list, a pandas or `datasets` object, or the `Path` of a file. Threads can share a guard.
    """

    def __init__(self, encoder: LatentEncoder, state: files.GuardState, device: torch.device) -> None:
        self.encoder, self.state = encoder.place(device), state
        state.detector.to(device)

    @classmethod
    def fit(
        cls,
        texts: Any,
        labels: Iterable[Any] | None = None,
        *,
        backbone: str | Path | Backbone = DEFAULT_ENCODER,
        detector: detectors.Detector | str = "fusion",
        false_rejection_rate: float = 0.05,
        calibration: Any = None,
        unseen: bool = False,
        ood: Any = None,
        max_train: int | None = 20_000,
        seed: int = 0,
        cache_dir: str | Path | None = None,
        trainer: Mapping[str, Any] | None = None,
        **layout: Any,
    ) -> "Guard":
        """Fit on in-distribution `texts`, and set the threshold on `calibration` or on a part held back.

        For a classifier that `train` did not make, give `calibration` rows that it has not seen, or state with
        `unseen` that it saw none of `texts`. `ood` holds OOD examples, for detectors that learn from them.
        With `cache_dir`, latents are kept there and extracted by `trainer`. `layout` takes `text_column`,
        `label_column`, `translation_column`, `encoding` and `separator`.
        """
        rate, seed = checked_rate(false_rejection_rate), whole("seed", seed, least=0)
        fitted = _new_detector(detector)
        checkpoint = Checkpoint.find(backbone if isinstance(backbone, Backbone) else Backbone(str(backbone)))
        reading = Layout(**layout, translates=checkpoint.translates)
        corpus = from_python(Path(texts) if isinstance(texts, str) else texts, reading, labels).without_blanks()
        given, examples = (
            None if rows is None else from_python(rows, reading.for_texts(corpus.columns)).without_blanks()
            for rows in (calibration, ood if fitted.uses_ood else None)
        )
        check_needs(checkpoint, fitted, "The detector", corpus, has_ood=bool(examples))
        seen = rows_seen_by(checkpoint, corpus, vouched=unseen or given is not None)
        reference, held = divide_for_calibration(corpus, given, seen, rate, seed)
        reference = reference.sample(optional_whole("max_train", max_train), seed)
        examples = examples and examples.without(set(held.identities)).sample(max_train, seed)

        if cache_dir is None:
            encoder = LatentEncoder(checkpoint).place(best_device(trainer))
            extract = encoder.encode
        else:
            extractor = Extractor(checkpoint, Path(cache_dir), trainer)
            extractor.fill(reference.texts + held.texts + (examples.texts if examples else []))
            encoder, extract = extractor.encoder, extractor.latents
        latents = extract(reference.texts)
        fitted.to(best_device(trainer)).fit(latents, reference.labels, extract(examples.texts) if examples else None)
        state = files.GuardState(
            detector=fitted,
            explainer=Explainer().fit(checkpoint, reference, latents),
            calibration=fitted.score(extract(held.texts)).sort().values,
            false_rejection_rate=rate,
            seen=torch.tensor(sorted(seen.union(reference.identities, examples.identities if examples else ()))),
            columns=list(corpus.columns),
            pairs=len(parts(reference.texts[0])) == 2,
        )
        return cls(encoder, state, best_device(trainer))

    @classmethod
    def load(
        cls,
        path: str | Path,
        *,
        backbone: str | Path | None = None,
        trust_remote_code: bool = False,
        trusted_classes: Iterable[type] = (),
    ) -> "Guard":
        """`backbone` says where the same model is now. `trusted_classes` are those of your own detector."""
        checkpoint, state = files.load(Path(path), backbone, trust_remote_code, trusted_classes)
        return cls(LatentEncoder(checkpoint), state, best_device())

    def save(self, path: str | Path, *, bundle_model: bool = True) -> None:
        """Write a folder, or replace an earlier guard. Without `bundle_model`, a hub model is named and not copied."""
        with Output(Path(path).expanduser(), kinds.GUARD).claimed() as output:
            self.write(output, bundle_model)

    def write(self, output: Output, bundle_model: bool) -> None:
        files.save(output, self.encoder.checkpoint, self.state, bundle_model)

    def recalibrated(self, texts: Any = None, *, false_rejection_rate: float | None = None, **layout: Any) -> "Guard":
        """The same detector, with its threshold set from new in-distribution texts, at a new rate, or both."""
        rate = self.state.false_rejection_rate if false_rejection_rate is None else checked_rate(false_rejection_rate)
        scores = self.state.calibration
        if texts is not None:
            rows = self._corpus(texts, layout).without_blanks()
            rows = usable_for_calibration(rows, None, set(self.state.seen.tolist()), rate)
            scores = self.state.detector.score(self._encode(rows.texts)).sort().values
        require_rows(len(scores), rate, "Recalibrate on more rows, or raise false_rejection_rate.")
        guard = copy.copy(self)
        guard.state = replace(self.state, calibration=scores, false_rejection_rate=rate)
        return guard

    @torch.inference_mode()
    def __call__(self, texts: Any, *, nearest: int = 0, **layout: Any) -> list[Verdict]:
        """A verdict for each text, from one pass. `nearest` reference rows are listed for those rejected."""
        whole("nearest", nearest, least=0)
        rows = self._corpus(texts, layout).texts
        verdicts = [_BLANK] * len(rows)
        places = [at for at, text in enumerate(rows) if not is_blank(text)]
        for start in range(0, len(places), _CHUNK_ROWS):
            chunk = places[start : start + _CHUNK_ROWS]
            for at, verdict in zip(chunk, self._judge(self._encode([rows[at] for at in chunk]), nearest), strict=True):
                verdicts[at] = verdict
        return verdicts

    def layout(self, **options: Any) -> Layout:
        """How a table is read for this guard: by the columns that it was fitted on, if the table has them."""
        return Layout(**options, translates=self.state.pairs).for_texts(self.state.columns)

    def _corpus(self, texts: Any, layout: Mapping[str, Any]) -> Corpus:
        return from_python(texts, self.layout(**layout))

    def _encode(self, texts: Sequence[Text]) -> Latents:
        if any(isinstance(text, str) == self.state.pairs for text in texts):
            raise LatentOODError(
                "This guard was fitted on pairs: give a source and a translation (translation_column=)."
                if self.state.pairs
                else "This guard was fitted on single texts, and got pairs."
            )
        return self.encoder.encode(texts)

    def _judge(self, latents: Latents, nearest: int) -> list[Verdict]:
        state = self.state
        scores = state.detector.score(latents)
        chances: Tensor = p_values(state.calibration, scores)
        rejected = chances <= state.false_rejection_rate
        neighbours = iter(
            state.explainer.nearest_rows(latents[rejected], nearest) if nearest and rejected.any() else ()
        )
        columns = (rejected, chances, scores, latents.require("truncated"))
        return [
            Verdict(is_ood, chance, score, label, truncated, tuple(next(neighbours, ())) if is_ood else ())
            for label, is_ood, chance, score, truncated in zip(
                state.explainer.labels(latents), *(column.tolist() for column in columns), strict=True
            )
        ]


def _new_detector(detector: detectors.Detector | str) -> detectors.Detector:
    if isinstance(detector, detectors.Detector):
        return copy.deepcopy(detector)
    kinds = {name.lower(): getattr(detectors, name) for name in detectors.__all__ if not name.endswith("Detector")}
    return kinds[choice("detector (or a Detector)", str(detector).replace("_", "").lower(), kinds)]()
