"""Making what people type fit Hydra's override grammar."""

import re
from pathlib import Path

# Keys whose values are paths or names, and so text even where they read like a number or a function.
_TEXT_KEYS = {
    *("in_dist", "ood_train", "ood_test", "calibration", "input", "output", "guard", "runs", "backbone.name"),
    *("backbone.revision", "vector_column", "traffic", "ood_label", "ood_validation", "baseline", "meaning_model"),
    *("data_dir", "cache_dir", "hydra.run.dir", "hydra.sweep.dir", "column_prefix"),
    *("text_column", "label_column", "translation_column", "ood_flags", "no_label"),
}
_PLAIN = re.compile(r"[A-Za-z_/][\w./-]*", re.ASCII)


def as_overrides(arguments: list[str], sweeping: bool) -> list[str]:
    # Hydra first composes a sweep's config with each swept group at its default, which lacks the others' keys.
    swept = tuple(
        f"{match[1]}." for item in arguments if (match := re.fullmatch(r"(detector|aggregation|loss)=.*,.*", item))
    )
    swept += ("aggregation.",) * ("detector." in swept)  # A detector may bring its own.
    return ["++" * item.startswith(swept) + _quoted(item, sweeping) for item in arguments]


def _quoted(argument: str, sweeping: bool) -> str:
    """`argument`, with paths such as `données (1).csv` quoted for the user."""
    key, equals, value = argument.partition("=")
    if not equals or value[:1] in ("'", '"') or ("${" in value and not Path(value).exists()):
        return argument
    if key in ("separator", "backbone.prefix"):
        return argument if value == "null" else f"{key}={_quote(value.replace(chr(92) + 't', chr(9)))}"
    if key.lstrip("+") not in _TEXT_KEYS or not value:
        return argument
    if Path(value[:255]).exists():
        return f"{key}={_item(value)}"
    if sweeping and re.match(r"(choice|glob|range)\(|\[.*\],", value):
        return argument
    if value[0] == "[" and value[-1] == "]":
        if "'" in value or '"' in value:
            return argument
        return f"{key}=[{','.join(_item(item.strip()) for item in value[1:-1].split(',') if item.strip())}]"
    return f"{key}={','.join(map(_item, value.split(',') if sweeping else [value]))}"


def _item(value: str) -> str:
    plain = _PLAIN.fullmatch(value) and value.lower() not in ("true", "false", "nan", "inf")
    return value if plain else _quote(value)


def _quote(value: str) -> str:
    """In Hydra's grammar, backslashes are doubled only before a quote, the closing one included."""
    escaped = re.sub(r"(\\*)('|\Z)", lambda found: 2 * found[1] + "\\'" * len(found[2]), value.replace("${", r"\${"))
    return f"'{escaped}'"


def as_typed(override: str) -> tuple[str, str]:
    """The key and the value of one of a job's overrides, as a table should show them."""
    key, _, value = override.partition("=")
    if re.fullmatch(r"-?\d+\.\d+(e-?\d+)?", value):  # range() in a sweep makes floats such as 0.020999999999999998.
        value = f"{float(value):.12g}"
    quoted = re.fullmatch(r"(['\"])(.*)\1", value, re.DOTALL)
    return key.lstrip("+~"), re.sub(r"\\(\W)", r"\1", quoted[2] if quoted else value)
