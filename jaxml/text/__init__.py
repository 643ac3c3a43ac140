"""From documents to sparse features."""

from jaxml.text._count import Vocabulary, count
from jaxml.text._terms import Terms, top_terms
from jaxml.text._tfidf import TfIdf, TfIdfFit

__all__ = ["Terms", "TfIdf", "TfIdfFit", "Vocabulary", "count", "top_terms"]
