"""From the cells of a label column to class names, with one spelling for each class."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from latent_ood.core.errors import LatentOODError
from latent_ood.core.texts import WHOLE_NUMBER, label_key
from latent_ood.data.layout import NONE
from latent_ood.data.table import as_text

log = logging.getLogger(__name__)

# As NumPy's savetxt and a spreadsheet's scientific format write 2: 2.00E+00.
_SCIENTIFIC = re.compile(r"-?\d\.\d+[eE][+-]0\d", re.ASCII)


def cells_as_labels(values: Iterable[Any], where: str) -> list[str]:
    """Each cell as a text, which is empty for an empty cell."""
    cells = [as_text(value[0] if _is_list_of_one(value) else value) for value in values]
    if any(not isinstance(cell, str | None) for cell in cells):
        raise LatentOODError(f"{where} has several labels in a row. Choose label_column=none.")
    labels = [unicodedata.normalize("NFKC", cell or "").strip() for cell in cells]
    return [as_text(float(label)) if _SCIENTIFIC.fullmatch(label) else label for label in labels]


def _is_list_of_one(value: Any) -> bool:
    return (isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1) and len(value) == 1


def out_of_scope_labels(labels: Iterable[str], names: Sequence[str], ood_label: object) -> set[str]:
    """The spellings of `ood_label` among `labels`, and its number if the classes have `names`."""
    if ood_label is None:
        return set()
    key = label_key(str(ood_label))
    keys = {key, *(str(at) for at, name in enumerate(names) if label_key(name) == key)}
    return {label for label in labels if label_key(label) in keys}


def unlabelled_mark(labels: Iterable[str], has_names: bool, no_label: object, where: str) -> str | None:
    """The key of the label that means "no label". By the hub's custom that is -1, unless it is a point on a scale."""
    if no_label is not None:
        return {NONE: None, "blank": ""}.get(str(no_label), label_key(str(no_label)))
    keys = set(map(label_key, set(labels))) - {""}
    if has_names:
        return "-1"
    if keys == {"-1", "0", "1"}:
        raise LatentOODError(
            f"The labels of {where} are -1, 0 and 1, where -1 may be a class or mark rows with no label. Say which: "
            "no_label=none or no_label=-1."
        )
    return None if keys == {"-1", "1"} or "-2" in keys else "-1"


def class_names(
    labels: Iterable[str], names: Sequence[str], known: Sequence[str], where: str
) -> tuple[dict[str, str], tuple[str, ...]]:
    """The class that each spelling stands for, and the classes in the order of their numbers, if they have any.

    `names` are those of the numbers 0, 1 and so on. A class takes its spelling in `known`, else its commonest.
    """
    spellings = [label for label, _ in Counter(labels).most_common()]
    chosen = {label_key(label): label for label in (*reversed(spellings), *known)}
    order: tuple[str, ...] = ()
    if all(WHOLE_NUMBER.fullmatch(label) for label in spellings):
        numbers = sorted({int(label_key(label)) for label in spellings})
        if numbers[0] >= 0 and numbers[-1] < len(names):
            return {label: names[int(label_key(label))] for label in spellings}, tuple(names)
        chosen = {key: re.sub(r"[.,]0*$", "", label) for key, label in chosen.items()}
        order = tuple(chosen[str(number)] for number in numbers)
    classes = {label: chosen[label_key(label)] for label in spellings}
    if respelt := [f"{label!r} as {name!r}" for label, name in classes.items() if label != name]:
        log.warning("In %s, labels are read in one spelling: %s.", where, ", ".join(respelt[:10]))
    return classes, order
