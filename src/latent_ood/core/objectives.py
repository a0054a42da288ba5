"""Which way each metric is better. A sweeper must know before any heavy library is imported."""

LOWER_IS_BETTER = frozenset({"fpr95", "frr95", "err", "aurc"})
