"""Numerical methods that know nothing of X or of folds."""
