"""What an encoder is."""

from collections.abc import Collection, Iterator, Sequence

from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.core.errors import LatentOODError
from latent_ood.core.latents import Latents
from latent_ood.core.texts import Text
from latent_ood.data.corpus import Corpus
from latent_ood.detectors import Detector

CHUNK_ROWS = 1024


class Encoder:
    name: str
    """What results and messages call it."""
    checkpoint: Checkpoint | None = None
    """Its model, if it is a transformer."""

    reads_texts = True
    """False if it takes only vectors."""

    @property
    def head(self) -> list[str]:
        """The names of its logits, if the largest of them names a text's class."""
        return self.checkpoint.outputs if self.checkpoint and self.checkpoint.picks_one_class else []

    @property
    def translates(self) -> bool:
        return bool(self.checkpoint and self.checkpoint.translates)

    @property
    def plain(self) -> "Encoder":
        """Itself, without any fields that were added for a detector."""
        return self

    def encode(self, rows: Sequence[Text]) -> Latents:
        raise NotImplementedError

    def prepare(self, rows: Sequence[Text]) -> None:
        """Learn of all the rows that a job will ask for, in case they are cheaper to compute together."""

    def chunks(self, rows: Sequence[Text]) -> Iterator[Latents]:
        """The same latents a part at a time, so that a test set is never held whole."""
        self.prepare(rows)
        return (self.encode(rows[start : start + CHUNK_ROWS]) for start in range(0, len(rows), CHUNK_ROWS))

    def for_serving(self) -> "Encoder":
        """This encoder, loaded and with no cache: what a guard keeps."""
        return self

    def require(self, needs: Collection[str], who: str) -> None:
        """Refuse a detector that needs fields which these latents will lack."""
        raise NotImplementedError

    def check_needs(self, detector: Detector, who: str, reference: Corpus, has_ood: bool) -> None:
        """Refuse, before any text is run, a detector that needs what this encoder or the data cannot give."""
        self.require(detector.checked_needs, who)
        if "ood" in detector.checked_needs and not has_ood:
            raise LatentOODError(
                f"{who}, as set up here, learns from OOD examples, and has none. Name a set, such as ood_train=sst2."
            )
        if "classes" in detector.checked_needs and len(reference.classes) < 2 and (reference.labels or not self.head):
            raise LatentOODError(
                f"{who} needs two classes or more, and the reference has {len(reference.classes) or 'no labels'}. "
                "Set label_column=, keep more with known_classes=, or choose detector=fusion."
            )
