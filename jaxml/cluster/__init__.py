"""k-means and hierarchical clustering."""

from jaxml.cluster._kmeans import KMeans, KMeansFit
from jaxml.cluster._linkage import linkage
from jaxml.cluster._tree import cut

__all__ = ["KMeans", "KMeansFit", "cut", "linkage"]
