"""X as the models see it: products, moments and distances, whatever its storage."""
