"""A bundle's weights without its kernels, which take seconds to compile."""

import tempfile
from pathlib import Path

import numpy as np

from nano.architectures.families import read_any_spec
from nano.builder import child
from nano.builder.contents import contents_of_checkpoint, fits
from nano.builder.job import Job
from nano.builder.recipe import Recipe
from nano.weights.bundle import Bundle
from nano.weights.checkpoint import Checkpoint
from nano.weights.layout import read_rows
from nano.weights.plan import plan_tensors
from nano.weights.quantize import round_8bit
from nano.weights.schemes import SCHEMES
from nano.weights.source import read_config


class Weights:
    def __init__(self, folder, **options):
        recipe = Recipe.parse(options)
        self.expected = contents_of_checkpoint(recipe.configure(read_config(folder)), recipe)
        with tempfile.TemporaryDirectory() as output:
            self.manifest, self.config = child._quantize(Job("test", str(folder), output, recipe, [], ""))
            bundle = Bundle(Path(output), self.manifest)
            self._data = {name: bundle.read_tensor(name) for name in self.manifest.tensors}
        self.spec, self.matrices = read_any_spec(self.config), bundle.matrices
        assert fits(self.manifest, self.spec)

    def values(self, name):
        """With the columns in the order of the inputs."""
        if not (form := self.matrices.get(name)):
            return self._data[name].view(np.float32)[:, None]
        values = read_rows(self._data[name], form, np.arange(form.rows))
        return values[:, np.argsort(self._data[f"{name}.order"].view(np.int32))] if form.ordered else values


def planned_values(folder):
    """What each of a bundle's tensors would hold if nothing were rounded."""
    spec = read_any_spec(read_config(folder))
    checkpoint = Checkpoint(folder, spec.renames)
    return {plan.name: plan.read(checkpoint, 0, len(plan.rows)) for plan in plan_tensors(spec, SCHEMES["q0f16"])}


def assert_imported_exactly(weights, twin, rounded=("decoder.embedding", "decoder.head")):
    """Only the matrices that are `rounded` may differ from the twin's, and they must have 8 bits."""
    for name, expected in planned_values(twin).items():
        if name in rounded:
            expected = round_8bit(expected).values()
        elif name in weights.matrices and weights.matrices[name].dense:
            expected = expected.astype(np.float16)
        np.testing.assert_array_equal(weights.values(name), expected, err_msg=name)
