"""Principal components."""

from jaxml.decomposition._pca import PCA, PCAFit, inverse_transform

__all__ = ["PCA", "PCAFit", "inverse_transform"]
