"""Tiny random models, synthetic latents and small corpora for the tests."""

import csv
import random
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

import latent_ood
from latent_ood.core.latents import Latents

DEMO = Path(latent_ood.__file__).parent / "data" / "demo"
TOPICS = {
    "cards": "card lost stolen pin blocked expired new wallet chip contactless replace cancel",
    "loans": "loan rate interest repay monthly borrow term credit early fee apply owe",
    "transfers": "transfer send abroad iban pending receive payment account currency late wire bank",
}
OTHER = "rain cloud storm sunny wind snow forecast warm cold thunder fog breeze"
GLUE = "my the a is i to and please why how"
WORDS = " ".join([*TOPICS.values(), OTHER, GLUE, "translate :"]).split()

SMALL = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4, "intermediate_size": 48}
T5 = {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 3, "num_heads": 4, "decoder_start_token_id": 1}
BART = {"d_model": 32, "max_position_embeddings": 64, "decoder_start_token_id": 2, "forced_eos_token_id": None} | {
    f"{side}_{name}": value
    for side in ("encoder", "decoder")
    for name, value in (("layers", 3), ("attention_heads", 4), ("ffn_dim", 48))
}
CONFIGS = {
    "bert": SMALL | {"max_position_embeddings": 64},
    "distilbert": {"dim": 32, "n_layers": 3, "n_heads": 4, "hidden_dim": 48},
    "roberta": SMALL | {"max_position_embeddings": 66},
    "xlm-roberta": SMALL,
    "albert": SMALL | {"embedding_size": 16},
    "deberta": SMALL | {"pooler_hidden_size": 32, "relative_attention": True, "pos_att_type": ["c2p", "p2c"]},
    "deberta-v2": SMALL | {"pooler_hidden_size": 32, "relative_attention": True, "pos_att_type": ["c2p", "p2c"]},
    "modernbert": SMALL | {"local_attention": 8, "cls_token_id": 0, "sep_token_id": 2},
    "mpnet": SMALL,
    "gpt2": {"n_embd": 32, "n_layer": 3, "n_head": 4},
    "llama": SMALL | {"num_key_value_heads": 2},
    "t5": T5,
    "bart": BART,
    "marian": BART,
    "m2m_100": BART,
}
CAUSAL = ("gpt2", "llama")


def tokenizer(family):
    vocabulary = {word: at for at, word in enumerate(["<s>", "<pad>", "</s>", "<unk>", *WORDS])}
    core = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
    core.normalizer, core.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Whitespace()
    template = "$A" if family in CAUSAL else "$A </s>" if family in ("t5", "marian") else "<s> $A </s>"
    core.post_processor = processors.TemplateProcessing(template, special_tokens=[("<s>", 0), ("</s>", 2)])
    padding = {} if family in CAUSAL else {"pad_token": "<pad>"}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, unk_token="<unk>", eos_token="</s>", **padding)


def save_model(folder, family="bert", kind="AutoModel", seed=0, **settings):
    torch.manual_seed(seed)
    ids = {"bos_token_id": 0, "eos_token_id": 2, "pad_token_id": None if family in CAUSAL else 1}
    # Weights large enough that attention is far from uniform, so that a wrong row would show.
    spread = {"t5": {}, "bart": {"init_std": 0.2}, "marian": {"init_std": 0.2}}.get(family, {"initializer_range": 0.2})
    options = {"vocab_size": len(WORDS) + 4, **ids, **spread, **CONFIGS[family], **settings}
    getattr(transformers, kind).from_config(transformers.AutoConfig.for_model(family, **options)).save_pretrained(
        folder
    )
    tokenizer(family).save_pretrained(folder)
    return folder


def sentences(words, count, seed=0, most=12):
    draw = random.Random(seed)
    pool = words.split() * 3 + GLUE.split()
    return [" ".join(draw.choices(pool, k=draw.randint(4, most))) for _ in range(count)]


def tickets(count, seed=0):
    """Texts and labels, the topics in turn."""
    names = list(TOPICS)
    labels = [names[at % len(names)] for at in range(count)]
    return [sentences(TOPICS[label], 1, f"{seed} {at}")[0] for at, label in enumerate(labels)], labels


def write_csv(path, **columns):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


def latents(rows, seed=0, *, outside=False, width=16, classes=3):
    """Latents with every field, and their labels. Rows that are `outside` differ in every one."""
    world, draw = torch.Generator().manual_seed(99), torch.Generator().manual_seed(seed)
    centres = 3 * torch.randn(classes, 4, width, generator=world)
    mixing = torch.eye(width) + 0.2 * torch.randn(width, width, generator=world)
    labels = torch.arange(rows) % classes

    def states():
        noise = torch.randn(rows, 4, width, generator=draw) @ mixing
        return 5 * noise - 2 * centres.sum(0) if outside else 0.6 * noise + centres[labels]

    cls, mean = states(), states()
    head_input = torch.cat([(0.3 if outside else 6) * torch.eye(classes)[labels], cls[:, -1, classes:]], dim=1)
    head_input += 0.3 * torch.randn(rows, width, generator=draw)
    lengths = torch.randint(*((5, 9) if outside else (9, 24)), (rows,), generator=draw)
    real = torch.arange(24) < lengths[:, None]
    logits = (0.4 * torch.randn(rows, 24, generator=draw)).masked_fill(~real, -torch.inf)
    logits[:, 0] += 6 * outside
    tokens = torch.randint(20, (rows, 24), generator=draw) + (90 if outside else 20 * labels[:, None])
    return Latents(
        cls=cls,
        mean=mean,
        logits=head_input[:, :classes] + 0.5,
        head_input=head_input,
        attention=logits.softmax(1),
        tokens=tokens.masked_fill(~real, -1).int(),
        lengths=lengths,
        truncated=torch.zeros(rows, dtype=torch.bool),
        log_probability=-torch.rand(rows, generator=draw) - 2 * outside,
        probed=torch.rand(rows, generator=draw) + 2 * outside,
    ), labels
