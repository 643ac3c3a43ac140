"""Fitted distributions."""

from jaxml.density._normal import Normal, NormalFit, log_density, sample

__all__ = ["Normal", "NormalFit", "log_density", "sample"]
