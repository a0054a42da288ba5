"""Guards of format 1, which stored each object's attributes, rewritten as format 2. These are functions on JSON."""

from collections.abc import Mapping
from typing import Any

Json = Any

_DETECTOR = "shape_"
_VECTOR = f"{_DETECTOR} aggregation pooling seed aggregation_ classes_"
# For each class of format 1: its kind in format 2, and its attributes.
_CLASSES = {
    "Component": ("component", ""),
    "Aggregation": ("aggregation", ""),
    "Mean": ("mean", ""),
    "Last": ("last", ""),
    "Exponential": ("exponential", "alpha"),
    "Lilo": ("lilo", "objective weights_"),
    "Classes": ("classes", "outputs_"),
    "TiedGaussians": ("tied_gaussians", "centre_ whitening_ means_ background_"),
    "Detector": ("detector", _DETECTOR),
    "VectorDetector": ("vector_detector", _VECTOR),
    "Mahalanobis": ("mahalanobis", f"{_VECTOR} covariance shrinkage normalize tied_ means_ whitenings_"),
    "RelativeMahalanobis": ("relative_mahalanobis", f"{_VECTOR} shrinkage gaussians_"),
    "IRW": ("irw", f"{_VECTOR} directions whiten gaussians_ directions_ projections_"),
    "KNN": ("knn", f"{_VECTOR} k centre_ reference_"),
    "L2": ("l2", f"{_VECTOR} subsample centre_ reference_"),
    "MSP": ("msp", _DETECTOR),
    "Energy": ("energy", f"{_DETECTOR} temperature"),
    "MaxLogit": ("max_logit", _DETECTOR),
    "Entropy": ("entropy", _DETECTOR),
    "SequenceLogProbability": ("sequence_log_probability", _DETECTOR),
    "ViM": ("vim", f"{_DETECTOR} dimensions origin_ residual_ scale_"),
    "Length": ("length", f"{_DETECTOR} ood_is median_"),
    "TfIdf": ("tfidf", f"{_DETECTOR} vocabulary_ idf_ centroids_"),
    "WassToUniform": ("wass_to_uniform", f"{_DETECTOR} signal"),
    "WassToData": (
        "wass_to_data",
        f"{_DETECTOR} signal k window max_references seed classes_ profiles_ lengths_ labels_ keys_ rows_",
    ),
    "WassCombo": ("wass_combo", f"{_DETECTOR} percentile to_uniform to_data threshold_ scale_ shift_"),
    "Fusion": ("fusion", f"{_DETECTOR} seed"),
}
_RENAMED = {"aggregation_": "fitted_aggregation", "directions_": "axes"}


def migrated_guard(content: dict[str, Json], bases: Mapping[str, str]) -> dict[str, Json]:
    """`bases` gives, for each class from outside the package, the kind of component that it builds on."""
    explainer, backbone = content["explainer"]["fields"], content["backbone"]["fields"]
    labels = None
    if explainer["gaussians_"] is not None:
        gaussians = migrated(explainer["gaussians_"], bases)
        labels = _entry("nearest_class_labels", names=explainer["names_"], gaussians=gaussians)
    elif explainer["names_"]:
        labels = _entry("head_labels", names=explainer["names_"])
    calibrated = _entry(
        "calibrated_detector",
        detector=migrated(content["detector"], bases),
        labels=labels,
        reference=_entry("reference_rows", vectors=explainer["vectors_"], rows=explainer["rows_"]),
        calibration=content["calibration"],
        false_rejection_rate=content["false_rejection_rate"],
    )
    # Whether the model's own code ran was not stored. The fingerprint tells, since it then covers that code.
    model = _entry("model", settings={"fields": backbone}, fingerprint=content["fingerprint"], runs_own_code=False)
    inputs = _entry(
        "inputs",
        takes="pairs" if content["pairs"] else "texts",
        columns=content["columns"],
        seen=content["seen"],
        tidying="trim_and_compose",
        long_texts="truncate",
    )
    return {"model": model, "calibrated": calibrated, "inputs": inputs}


def migrated(value: Json, bases: Mapping[str, str]) -> Json:
    """Any stored value, with the components in it."""
    if isinstance(value, list):
        return [migrated(item, bases) for item in value]
    if not isinstance(value, dict) or "tensor" in value:
        return value
    attributes = dict(value["fields"])
    if "class" not in value:
        return {"fields": {name: migrated(item, bases) for name, item in attributes.items()}}
    attributes.pop("_anchor", None)
    name = value["class"]
    kind = _CLASSES[name][0] if name in _CLASSES else bases.get(name, "component")
    fields = _fusion_parts(attributes, bases) if kind == "fusion" else {}
    for old in dict(_CLASSES.values())[kind].split():
        if old in attributes:
            fields[_RENAMED.get(old, old.removesuffix("_"))] = migrated(attributes.pop(old), bases)
    entry = _entry(kind, **fields)
    if name not in _CLASSES:
        entry |= {"outside_class": name, "attributes": migrated({"fields": attributes}, bases)["fields"]}
    return entry


def _fusion_parts(attributes: dict[str, Json], bases: Mapping[str, str]) -> dict[str, Json]:
    """The views and the combiner, taken out of `attributes`."""
    old = attributes.pop("views_")["fields"]
    states = [name.split() for name in old["names_"] if name.split()[0] in ("cls", "mean")]
    views = [
        _entry(
            "layer_gaussians",
            **{f"{pooling}_layers": [int(at) for of, at in states if of == pooling] for pooling in ("cls", "mean")},
            **{name: old[f"{name}_"] for name in ("centres", "whitenings", "means", "mean_norms")},
        ),
        _entry("neighbours", wording=old["wording_"], last=old["last_"]),
    ]
    if old["relative_"] is not None:
        views += [
            _entry("relative_distance", with_wording=True, gaussians=migrated(old["relative_"], bases)),
            _entry("kernel_ridge", with_wording=True, landmarks=old["landmarks_"], coefficients=old["ridge_"]),
        ]
    if old["translations_"]:
        views += [_entry("attention_spread"), _entry("log_probability")]
    combiner = _entry(
        "combiner",
        **{name: attributes.pop(f"{name}_") for name in ("means", "slopes", "scales", "weights")},
        least_log_length=attributes.pop("shortest_"),
        most_log_length=attributes.pop("longest_"),
        mean_log_length=attributes.pop("usual_"),
    )
    return {"views": views, "combiner": combiner}


def _entry(kind: str, /, **fields: Json) -> Json:
    return {"kind": kind, "version": 1, "fields": fields}
