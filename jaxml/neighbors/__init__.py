"""Exact nearest neighbours."""

from jaxml.neighbors._knn import KNN, KNNFit
from jaxml.neighbors._nearest import nearest

__all__ = ["KNN", "KNNFit", "nearest"]
