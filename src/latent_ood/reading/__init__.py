"""From a text as it arrives to the windows that a model reads. Nothing here runs a model."""

from latent_ood.reading.reader import Reading, TextReader
from latent_ood.reading.tokens import Tokenize, Tokens

__all__ = ["Reading", "TextReader", "Tokenize", "Tokens"]
