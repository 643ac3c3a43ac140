"""A sweep of hard linear problems, which holds `converged` to float64 references."""
