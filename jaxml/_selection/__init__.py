"""Cross-validation of any model."""
