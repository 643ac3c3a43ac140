"""Pipeline steps that change the columns of X."""

from jaxml.preprocessing._join import Join, JoinFit
from jaxml.preprocessing._polynomial import Polynomial, PolynomialFit
from jaxml.preprocessing._standardize import Standardize, StandardizeFit

__all__ = ["Join", "JoinFit", "Polynomial", "PolynomialFit", "Standardize", "StandardizeFit"]
