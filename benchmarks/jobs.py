"""Every job by name, in the order of the page."""

from benchmarks import linear_jobs, other_jobs, text_jobs

JOBS = linear_jobs.JOBS | text_jobs.JOBS | other_jobs.JOBS
HEADLINE = "logistic"
