"""From rows that have been read to the parts of a guard. The command line and `Guard.fit` both come here."""

from dataclasses import dataclass

import torch

from latent_ood.calibration.conformal import checked_rate
from latent_ood.calibration.detector import CalibratedDetector
from latent_ood.compute.devices import device_for_scores
from latent_ood.core.checks import Count, Seed, checked
from latent_ood.core.errors import LatentOODError
from latent_ood.core.texts import kind_of
from latent_ood.data.corpus import Corpus
from latent_ood.detectors import Detector
from latent_ood.encoders import Encoder
from latent_ood.guard.files import Inputs
from latent_ood.guard.rows import divide_for_calibration, rows_seen_by


@dataclass(frozen=True, eq=False)
class Examples:
    in_dist: Corpus
    calibration: Corpus | None = None
    ood_train: Corpus | None = None
    unseen: bool = False
    """Whether the caller vouches that the model was trained on none of `in_dist`."""


def fit_parts(
    examples: Examples,
    encoder: Encoder,
    detector: Detector,
    *,
    false_rejection_rate: float,
    max_train: int | None,
    seed: int,
    device: torch.device,
) -> tuple[Encoder, CalibratedDetector, Inputs]:
    rate, seed = checked_rate(false_rejection_rate), checked("seed", seed, Seed)
    max_train, corpus, ood = checked("max_train", max_train, Count | None), examples.in_dist, examples.ood_train
    if not corpus:
        raise LatentOODError("There are no texts to fit on.")
    encoder.check_needs(detector, "The detector", corpus, has_ood=bool(ood))
    vouched = checked("unseen", examples.unseen, bool) or examples.calibration is not None
    seen = rows_seen_by(encoder.checkpoint, corpus, vouched) if encoder.checkpoint else set()
    reference, held = divide_for_calibration(corpus, examples.calibration, seen, rate, seed)
    reference = reference.sample(max_train, seed)
    ood = ood and ood.without(set(held.identities)).sample(max_train, seed)

    encoder.prepare(reference.texts + held.texts + (ood.texts if ood else []))
    calibrated = CalibratedDetector(detector.to(device_for_scores(device)), rate).fit(
        encoder.encode(reference.texts),
        reference.labels,
        encoder.encode(held.texts),
        ood=encoder.encode(ood.texts) if ood else None,
        rows=reference.rows,
        head=encoder.head,
    )
    learnt_from = seen.union(reference.identities, ood.identities if ood else ())
    return encoder, calibrated, Inputs(kind_of(reference.texts[0]), corpus.columns, learnt_from)
