"""The inter-var `sentences`, for any pack to share, and filters that use it."""

from dj_sentences.filters import SentenceCountFilter, SentenceLengthFilter
from dj_sentences.sentences import Sentences

__all__ = ["SentenceCountFilter", "SentenceLengthFilter", "Sentences"]
