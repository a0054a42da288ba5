"""The same as `latent-ood train`."""

import sys

from latent_ood.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
