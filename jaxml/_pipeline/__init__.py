"""Steps and a model as one model."""

from jaxml._pipeline.fit import PipelineFit
from jaxml._pipeline.model import Pipeline

__all__ = ["Pipeline", "PipelineFit"]
