"""One module for each way to do a job. See `benchmarks.worker`."""
