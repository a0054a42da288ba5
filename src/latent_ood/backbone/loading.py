"""Loading a checkpoint with transformers, and refusing what it would load wrongly in silence."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from transformers import AutoTokenizer

from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.backbone.hooks import ATTENTION
from latent_ood.backbone.settings import DEFAULT_MAX_LENGTH
from latent_ood.core.errors import LatentOODError, first_line


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Silence loading reports: what matters in them is checked here, and raised."""
    logging = transformers.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _load(kind: Any, checkpoint: Checkpoint, **options: Any) -> Any:
    backbone = checkpoint.backbone
    try:
        with quiet_transformers():
            return kind.from_pretrained(
                checkpoint.folder,
                local_files_only=True,
                trust_remote_code=backbone.trust_remote_code,
                cache_dir=checkpoint.code_cache,
                **options,
            )
    except Exception as error:  # Weights, configs and tokenizers each fail with their own library's errors.
        mend = " If you trust its code, set backbone.trust_remote_code=true." * ("trust_remote_code" in str(error))
        raise LatentOODError(f"The model {backbone.name!r} cannot be loaded: {first_line(error)}.{mend}") from error


def load_tokenizer(checkpoint: Checkpoint) -> Any:
    tokenizer = _load(AutoTokenizer, checkpoint, padding_side="right", truncation_side="right")
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token or tokenizer.unk_token
    if checkpoint.translates:
        _set_languages(checkpoint, tokenizer)
    return tokenizer


def _set_languages(checkpoint: Checkpoint, tokenizer: Any) -> None:
    backbone = checkpoint.backbone
    for name, language in (("src_lang", backbone.source_language), ("tgt_lang", backbone.target_language)):
        if language is not None:
            if not hasattr(tokenizer, name) or {language, f"__{language}__"}.isdisjoint(tokenizer.get_vocab()):
                raise LatentOODError(f"The tokenizer of {backbone.name!r} has no language {language!r}.")
            setattr(tokenizer, name, language)
    if checkpoint.config.get("model_type") in ("m2m_100", "nllb-moe") and getattr(tokenizer, "tgt_lang", "") is None:
        raise LatentOODError(
            f"{backbone.name!r} translates between many languages. Name two in its own codes, with "
            "backbone.source_language= and backbone.target_language=."
        )


def load_plain(checkpoint: Checkpoint, tokenizer: Any, as_causal_model: bool = False) -> Any:
    """The model as transformers gives it."""
    if as_causal_model:
        kind: Any = transformers.AutoModelForCausalLM
    elif checkpoint.has_head:
        kind = transformers.AutoModelForSequenceClassification
    elif checkpoint.translates:
        kind = transformers.AutoModelForSeq2SeqLM
    elif checkpoint.is_a("EncoderModel"):
        kind = transformers.AutoModelForTextEncoding
    else:
        kind = transformers.AutoModel
    model, absent = _load_model(kind, checkpoint, tokenizer)
    # A base model's pooler is never used, and masked language models are saved without one.
    _refuse_random_weights(checkpoint, [key for key in absent if checkpoint.has_head or "pooler" not in key])
    return model


def load_for_inference(checkpoint: Checkpoint, tokenizer: Any) -> Any:
    model = load_plain(checkpoint, tokenizer)
    if model.config._attn_implementation == "sdpa":
        with quiet_transformers():
            softcapped = getattr(model.config, "attn_logit_softcapping", None)
            model.set_attn_implementation("eager" if softcapped else ATTENTION)
    return model.eval().requires_grad_(False)


def load_for_training(checkpoint: Checkpoint, tokenizer: Any, classes: list[str]) -> Any:
    model, absent = _load_model(
        transformers.AutoModelForSequenceClassification,
        checkpoint,
        tokenizer,
        id2label=dict(enumerate(classes)),
        label2id={name: index for index, name in enumerate(classes)},
        problem_type="single_label_classification",
        ignore_mismatched_sizes=True,
    )
    body = f"{model.base_model_prefix}."
    _refuse_random_weights(checkpoint, [key for key in absent if key.startswith(body) and "pooler" not in key])
    return model.train()


def last_layer_of_head(model: Any) -> torch.nn.Linear:
    body = set(model.base_model.modules())
    return [layer for layer in model.modules() if isinstance(layer, torch.nn.Linear) and layer not in body][-1]


def _load_model(kind: Any, checkpoint: Checkpoint, tokenizer: Any, **options: Any) -> tuple[Any, list[str]]:
    model, report = _load(kind, checkpoint, dtype=torch.float32, output_loading_info=True, **options)
    # A causal classifier reads the last token that is not its config's pad token, so batches must use that one.
    own = getattr(model.config, "pad_token_id", None)
    if own is None or not 0 <= own < len(tokenizer):
        model.config.pad_token_id = tokenizer.pad_token_id
    elif own != tokenizer.pad_token_id:
        tokenizer.pad_token = tokenizer.convert_ids_to_tokens(own)
    return model, sorted(report["missing_keys"])


def _refuse_random_weights(checkpoint: Checkpoint, keys: list[str]) -> None:
    if keys:
        raise LatentOODError(
            f"The model {checkpoint.backbone.name!r} lacks weights that would be left untrained "
            f"({', '.join(keys[:3])}). Save it again, or correct `architectures` in its config.json."
        )


def token_limit(checkpoint: Checkpoint, tokenizer: Any, model: Any) -> int:
    """How many tokens are kept of a text. A tokenizer's own limit is often unset."""
    limit = getattr(model.config, "max_position_embeddings", None)
    positions: Any = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    if limit and getattr(positions, "padding_idx", None) is not None:
        limit -= positions.padding_idx + 1  # RoBERTa's kind numbers positions from after the padding id.
    asked = checkpoint.backbone.max_length
    if asked is None:
        return min(limit or DEFAULT_MAX_LENGTH, DEFAULT_MAX_LENGTH)
    if limit and asked > limit:
        raise LatentOODError(f"backbone.max_length is {asked}, but {checkpoint.backbone.name!r} takes {limit}.")
    if asked <= len(tokenizer(checkpoint.backbone.prefix or "")["input_ids"]):
        raise LatentOODError(f"backbone.max_length is {asked}, which leaves no room for the text. Raise it.")
    return asked
