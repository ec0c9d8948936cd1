"""Plans a bundle's tensors: which there are, and which rows and columns of the checkpoint each is made of.

Projections that share an input are fused into one matrix, and every size is padded with zeros to whole vectors.
The tensors' names and their order are part of the bundle format.
"""

from nano.weights.plan.decoder import head_of
from nano.weights.plan.model import plan_tensors
from nano.weights.plan.tensors import PAD, Plans, Sources, TensorPlan

__all__ = ["PAD", "Plans", "Sources", "TensorPlan", "head_of", "plan_tensors"]
