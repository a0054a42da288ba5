"""The same as `latent-ood evaluate`."""

import sys

from latent_ood.cli import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
