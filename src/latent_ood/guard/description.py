"""What a guard says of itself after a fit."""

from latent_ood.calibration.conformal import likely_rates, rows_needed
from latent_ood.calibration.detector import CalibratedDetector
from latent_ood.guard.files import Inputs


def threshold_account(calibrated: CalibratedDetector, inputs: Inputs) -> str:
    """Which rows set the threshold, and how sure it is."""
    count, rate = len(calibrated.calibration_), calibrated.false_rejection_rate
    rows = {
        "calibration": "rows that nothing was fitted on",
        "traffic": "in-scope rows of the traffic, each scored by a fit that left it out",
        "examples": "examples, each scored by a fit that left it out",
        "examples_with_slips": "examples, some with a slip of the keyboard, each scored by a fit that left it out",
    }[inputs.threshold_from]
    low, high = likely_rates(count, rate)
    account = (
        f"The threshold for {rate:.1%} comes from {count:,} {rows}. Of {inputs.takes} like those it rejects "
        f"{low:.1%} to {high:.1%}, with 90% confidence."
    )
    if calibrated.passages_ and calibrated.passages_.questions_:
        account += (
            f" The texts are long, so one of under {calibrated.passages_.questions_.shorter_than_} tokens, such as a "
            "question, is judged by its subject alone."
        )
    if not inputs.threshold_from.startswith("examples"):
        return account
    return (
        f"{account} Live traffic may differ. To be sure, refit with about 100 labelled live rows as traffic=, at "
        f"least {rows_needed(rate)} of them in scope."
    )
