"""The default guard on long texts, dressed ones, other languages and documents, none of which served in development.

python benchmarks/reading.py [section ...]
"""

import functools
import random
import string
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import yaml
from common import CACHE, cached_guard, corpus, frame, print_table, run_sections, seconds
from sklearn.metrics import roc_auc_score

from latent_ood import Guard

WRITTEN = Path(__file__).parent / "written"
GROUPS = ("sci.med", "rec.sport.baseball", "comp.graphics", "soc.religion.christian")
LENGTHS = {"to 25 words": (0, 25), "to 200": (25, 200), "longer": (200, np.inf)}


def rejected(guard, texts):
    return 100 * np.mean([verdict.is_ood for verdict in guard(list(texts))])


def posts(group, part):
    return list(frame("newsgroups", part).query("label == @group").text)


def long_texts(count=100):
    """Texts of 1,000 words are test posts joined. A passage is the first 150 words of a post from another hierarchy."""
    rows, test = [], frame("newsgroups", "test")
    for group in GROUPS:
        draw, own = random.Random(0), posts(group, "test")
        guard = cached_guard(posts(group, "train"))
        others = [text.split() for text in test.text[~test.label.str.startswith(group.split(".")[0])]]
        clean, mixed, passages = [], [], []
        for other in draw.sample([words for words in others if len(words) >= 150], count):
            words, at = [word for post in draw.sample(own, 60) for word in post.split()[:400]], draw.randint(0, 850)
            clean.append(" ".join(words[:1000]))
            mixed.append(" ".join(words[:at] + other[:150] + words[at:850]))
            passages.append(" ".join(other[:150]))
        verdicts = guard(mixed)
        found = [
            v.furthest_part[len(v.furthest_part) // 2 :][:20] in p for v, p in zip(verdicts, passages, strict=True)
        ]
        caught = np.array([verdict.is_ood for verdict in verdicts])
        by_length = [[text for text in own if low < len(text.split()) <= high] for low, high in LENGTHS.values()]
        shares = [rejected(guard, texts) for texts in (*by_length, clean, passages)]
        rows.append([*shares, 100 * caught.mean(), 100 * np.array(found)[caught].mean()])
    header = ["reference", *LENGTHS, "1,000 words", "passage alone", "passage inside", "named as furthest"]
    named = zip([*GROUPS, "mean"], [*rows, np.mean(rows, 0)], strict=True)
    print_table(header, [[name, *(f"{share:.0f}" for share in row)] for name, row in named])


def with_slips(text, draw):
    """One word in five, and at least one, has two letters swapped, or one lost, doubled or wrong."""
    words = text.split()
    long = [at for at, word in enumerate(words) if len(word) > 3]
    for at in draw.sample(long, min(max(len(words) // 5, 1), len(long))):
        word, place = words[at], draw.randrange(len(words[at]) - 1)
        first, second = word[place : place + 2]
        typed = draw.choice([second + first, first, first + 2 * second, first + draw.choice(string.ascii_lowercase)])
        words[at] = word[:place] + typed + word[place + 2 :]
    return " ".join(words)


def dress():
    train, test, draw = frame("clinc_banking", "train"), frame("clinc_banking", "test"), random.Random(0)
    forms = {"plain": list(test.text), "slips": [with_slips(text, draw) for text in test.text]}
    for name, templates in yaml.safe_load((WRITTEN / "dress.yaml").read_bytes()).items():
        forms[name] = [draw.choice(templates).replace("{text}", text) for text in test.text]
    outside, rows = (test.label == "oos").to_numpy(), []
    for read in ("whole", "start"):
        for source, calibration in (("examples", None), ("validation", frame("clinc_banking", "calibration"))):
            guard = cached_guard(train, calibration=calibration, ood_label="oos", read=read)
            found = (np.array([verdict.is_ood for verdict in guard(texts)]) for texts in forms.values())
            rows.append(
                [read, source, *(f"{100 * x[~outside].mean():.1f}, {100 * x[outside].mean():.0f}" for x in found)]
            )
    print_table(["read", "threshold from", *forms], rows)


def languages():
    rows = []
    for name in ("xsid_de", "xsid_zh"):
        test, areas = frame(name, "test"), []
        for backbone in (None, "minilm", "multilingual_mpnet"):
            guards = (cached_guard(frame(name, "train"), backbone=backbone, seed=seed) for seed in range(3))
            scores = ([verdict.ood_score for verdict in guard(test.text)] for guard in guards)
            areas.append(f"{100 * np.mean([roc_auc_score(test.label == 'oos', own) for own in scores]):.1f}")
        rows.append([name, *areas])
    print_table(["corpus", "default", "minilm", "multilingual_mpnet"], rows)


def documents():
    """The licences are those that Debian keeps in /usr/share/common-licenses."""
    licences = [file.read_text() for file in sorted(Path("/usr/share/common-licenses").iterdir())]
    sets = {"medicine": posts("sci.med", "train")[:400], "python": list(topics.values()), "licences": licences}
    rows = []
    for name, questions in yaml.safe_load((WRITTEN / "questions.yaml").read_bytes()).items():
        guard = cached_guard(sets[name])
        rows.append([name, len(set(sets[name])), *(f"{rejected(guard, own):.0f}" for own in questions.values())])
    print_table(["documents", "count", "on topic rejected", "off topic caught"], rows)


def speed():
    """Milliseconds for each text, with no cache. The two guards take turns, so that a slow spell falls on both."""
    rows = []
    for name, count, sizes in (("banking77", 400, (1, 100)), ("newsgroups", 60, (20,))):
        train, texts = corpus(name, "train", 600), corpus(name, "test", count).texts
        guards = [Guard.fit(train, read=read, cache_dir=CACHE) for read in ("whole", "start")]
        for size in sizes:
            batches = [texts[start : start + size] for start in range(0, count, size)]
            timings = [[seconds(functools.partial(guard, batch), 2) for guard in guards] for batch in batches]
            whole, start = 1000 * np.sum(timings, 0) / count
            rows.append([name, size, f"{whole:.2f}", f"{start:.2f}", f"{whole / start:.2f}"])
    print_table(["texts", "at once", "read=whole", "read=start", "ratio"], rows)


if __name__ == "__main__":
    run_sections(__doc__, long_texts, dress, languages, documents, speed)
