"""The encoder for a user who names none."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

from latent_ood.backbone.settings import Backbone
from latent_ood.core.texts import Text
from latent_ood.reading.language import other_languages

log = logging.getLogger(__name__)

AUTO = "auto"
# The English encoder is smaller and better in English, so a few other texts do not displace it.
_ENOUGH_FOR_MULTILINGUAL = 0.2


def resolved(backbone: Backbone, reference: Callable[[], Sequence[Text]]) -> Backbone:
    """`backbone`, with the name "auto" replaced by the model that suits the texts which `reference` reads."""
    if backbone.name != AUTO:
        return backbone
    share = sum(other_languages([text for text in reference() if isinstance(text, str)]).values())
    if share < _ENOUGH_FOR_MULTILINGUAL:
        preset, reason = "minilm", "The texts are in English, or most are"
    else:
        preset, reason = "multilingual_minilm", f"{share:.0%} of the texts are not in English"
    log.info("%s: using backbone=%s.", reason, preset)
    return replace(backbone, name=Backbone.named(preset).name)
