"""Dividing a corpus so that no text, nor a repeat of it, lands on both sides."""

import math
from collections import defaultdict
from collections.abc import Sequence
from numbers import Real

import numpy as np
import xxhash

from latent_ood.core.checks import Rate, checked
from latent_ood.core.errors import LatentOODError, listed, suggestion
from latent_ood.core.texts import Text, identity, label_key, parts, words
from latent_ood.data.corpus import Corpus

# A text of at least this many words that stands whole inside another is a repeat of it.
_EXCERPT_WORDS = 8
# But one that stands inside more texts than this is boilerplate, such as a signature, and links none of them.
_MOST_HOSTS = 15


def divide(corpus: Corpus, test_share: float) -> tuple[Corpus, Corpus]:
    """Train and test rows of a source that has one table.

    A text's side depends on the text alone, so every seed, command and later version of the file agree on it.
    """
    checked("test_share", test_share, Rate)
    is_test = [identity(parts(text)[0]) < test_share * 2**63 for text in corpus.texts]
    train, test = corpus.where(not side for side in is_test), corpus.where(is_test)
    if not train or not test:
        raise LatentOODError(f"{corpus.origin} has {len(corpus)} texts: too few to divide into train and test rows.")
    return train, test


def set_aside(corpus: Corpus, share: float) -> tuple[Corpus, Corpus]:
    """Train rows divided again, into those to learn from and those to validate on."""
    checked("validation_share", share, Rate)
    aside = [xxhash.xxh32_intdigest(identity(parts(text)[0]).to_bytes(8)) < share * 2**32 for text in corpus.texts]
    return corpus.where(not side for side in aside), corpus.where(aside)


def per_class(corpus: Corpus, count: int, seed: int) -> Corpus:
    """`count` distinct rows of each class, or all it has. A larger count keeps the rows of a smaller one."""
    corpus, taken = distinct(corpus), defaultdict(list)
    draws = [xxhash.xxh3_64_intdigest(text.to_bytes(8), seed) for text in corpus.identities]
    for at in sorted(range(len(corpus)), key=draws.__getitem__):
        taken[corpus.labels[at] if corpus.labels else ""].append(at)
    return corpus.take(sorted(at for label, own in taken.items() if label is not None for at in own[:count]))


def sample_of_every_class(corpus: Corpus, count: int | None, seed: int) -> Corpus:
    """`corpus.sample`, in which a class that the draw missed gets a row in place of one from a larger class."""
    sample = corpus.sample(count, seed)
    missing = set(corpus.classes) - set(sample.classes)
    if not missing:
        return sample
    firsts = {*per_class(sample, 1, seed).rows, *per_class(corpus.of_classes(missing), 1, seed).rows}
    others = sample.where(row not in firsts for row in sample.rows).sample(max(len(sample) - len(firsts), 0), seed)
    kept = firsts.union(others.rows)
    return corpus.where(row in kept for row in corpus.rows)


def repeat_groups(texts: Sequence[Text]) -> list[int]:
    """A number for each text, shared by texts that are the same or of which one is an excerpt of another."""
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(range(len(texts)))
    first: dict[int, int] = {}
    lengths: dict[int, set[int]] = defaultdict(set)
    for at, text in enumerate(texts):
        whole = tuple(words(text))
        groups.merge(first.setdefault(hash(whole), at), at)
        if len(whole) >= _EXCERPT_WORDS:
            lengths[hash(whole[:_EXCERPT_WORDS])].add(len(whole))
    hosts: dict[int, set[int]] = defaultdict(set)
    for at in first.values():
        whole = tuple(words(texts[at]))
        openings = map(hash, zip(*(whole[shift:] for shift in range(_EXCERPT_WORDS)), strict=False))
        tried = set()
        for start, opening in enumerate(openings):
            if opening in lengths and opening not in tried:  # Once each, or a text that loops takes quadratic time.
                tried.add(opening)
                for length in lengths[opening]:
                    if (
                        start + length <= len(whole)
                        and (other := first.get(hash(whole[start : start + length]))) is not None
                    ):
                        hosts[other].add(at)
    for excerpt, found in hosts.items():
        for at in found if len(found) <= _MOST_HOSTS else ():
            groups.merge(at, excerpt)
    return [groups[at] for at in range(len(texts))]


def hold_back(corpus: Corpus, count: int, seed: int) -> tuple[Corpus, Corpus]:
    """The rows kept, and up to `count` held back: one from each of as many groups of repeats.

    The rest of those groups is dropped.
    """
    groups = repeat_groups(corpus.texts)
    members: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for at, (group, text) in enumerate(zip(groups, corpus.identities, strict=True)):
        members[group].append((xxhash.xxh3_64_intdigest(text.to_bytes(8), seed), at))
    # A group's chance must not grow with its size, so it is drawn by one fixed member.
    chosen = sorted(members, key=lambda group: min(members[group], key=lambda m: corpus.identities[m[1]]))[:count]
    held = set(chosen)
    return corpus.where(group not in held for group in groups), corpus.take(sorted(min(members[g])[1] for g in chosen))


def distinct(corpus: Corpus) -> Corpus:
    first = {text: at for at, text in reversed(list(enumerate(corpus.identities)))}
    return corpus.take(sorted(first.values()))


def choose_classes(corpus: Corpus, known: object, seed: int) -> list[str]:
    """The known classes: a seeded share of the corpus's, or a list of names or ids."""
    classes = corpus.classes
    if not classes:
        raise LatentOODError(f"known_classes needs labels, and {corpus.origin} has none. Set label_column=.")
    if isinstance(known, Real):
        count = math.ceil(round(checked("known_classes", known, Rate) * len(classes), 9))
        drawn = np.random.default_rng(seed).permutation(len(classes))[: min(count, len(classes) - 1)]
        chosen = {sorted(classes)[at] for at in drawn}
    elif isinstance(known, list | tuple):
        by_id = {
            str(at): name
            for at, name in enumerate(corpus.label_order or (() if any(map(str.isdecimal, classes)) else classes))
        }
        by_key = by_id | {label_key(name): name for name in classes}
        chosen = {by_key.get(label_key(name), name) for name in map(str, known)}
    else:
        raise LatentOODError(f"known_classes must be a fraction, a list of classes or 'model', not {known!r}.")
    for name in sorted(chosen - set(classes)):
        raise LatentOODError(
            f"known_classes (or normal_class) has {name!r}, and the classes of {corpus.origin} are {listed(classes)}."
            f"{suggestion(name, classes)}"
        )
    if not 0 < len(chosen) < len(classes):
        raise LatentOODError(f"known_classes must keep some of the {len(classes)} classes and hold out the rest.")
    return [name for name in classes if name in chosen]
