"""Pipeline steps that change the columns of X."""

from jaxml.preprocessing._impute import Impute, ImputeFit
from jaxml.preprocessing._join import Join, JoinFit
from jaxml.preprocessing._map import Map, MapFit
from jaxml.preprocessing._one_hot import OneHot, OneHotFit
from jaxml.preprocessing._polynomial import Polynomial, PolynomialFit
from jaxml.preprocessing._standardize import Standardize, StandardizeFit

__all__ = [
    "Impute",
    "ImputeFit",
    "Join",
    "JoinFit",
    "Map",
    "MapFit",
    "OneHot",
    "OneHotFit",
    "Polynomial",
    "PolynomialFit",
    "Standardize",
    "StandardizeFit",
]
