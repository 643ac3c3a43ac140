"""Steps and a model as one model."""

from jaxml._pipeline.fit import PipelineFit, final_fit
from jaxml._pipeline.model import Pipeline

__all__ = ["Pipeline", "PipelineFit", "final_fit"]
