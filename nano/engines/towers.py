"""Runs a compiled vision tower."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nano.architectures.spec import VisionTower
from nano.arrays import Array, round_up
from nano.engines.buffers import as_in_buffer, cut_patches, page_table, read_activation, write_inputs, write_rotaries
from nano.engines.coordinates import picture_fields
from nano.engines.tower_positions import position_embeddings
from nano.runtime.protocol import Runtime
from nano.weights.layout import TILE


def _squares(grid: Array, side: int) -> Array:
    """Cuts a grid into squares, as [down, across, side, side]. Flattened, each square's members lie side by side."""
    down, across = grid.shape
    return grid.reshape(down // side, side, across // side, side).swapaxes(1, 2)


class Predictions(NamedTuple):
    """What a detection head gives. Each array has a row for each patch, in reading order."""

    class_embeddings: Array
    logit_shifts: Array
    logit_scales: Array
    """The factors on the logits, before the activation that makes them positive."""
    box_offsets: Array
    """What is added to the logits of the patch's own centre and size, to give those of its box."""


class TowerRunner:
    """Runs a vision tower on one tile at a time. The results stay in its buffers until the next tile."""

    def __init__(self, tower: VisionTower, read_tensor: Callable[[str], Array], runtime: Runtime) -> None:
        """`read_tensor` reads a whole tensor by its name, as float32."""
        self._tower = tower
        self._runtime = runtime
        self._leading_rows = tower.rows - tower.patches
        self._grid = (0, 0)
        """The patches down and across the latest tile."""
        self._order = np.arange(0)
        """Maps each row of the tower's input to the index that it has when the patches are in reading order."""
        self.outputs = self._output_buffers()
        """The buffers with the head's results, and then those with each tap's."""
        if tower.feeds_decoder:
            self._position_table = read_tensor(f"{tower.name}.position_embedding")[: tower.positions]
            if tower.class_embedding:
                self._position_table[0] += read_tensor(f"{tower.name}.class").ravel()
        write_rotaries(runtime, tower.name, tower.stack)

    def _output_buffers(self) -> list[str]:
        tower = self._tower
        if tower.detects:
            return [f"{tower.name}.classes", f"{tower.name}.boxes"]
        if tower.has_probe:
            return [f"{tower.name}.x"]
        if tower.head.pools:
            return [f"{tower.name}.features"]
        projectors = ["projector", *(f"tap{number}" for number in range(len(tower.taps)))]
        return [f"{tower.name}.{projector}.features" for projector in projectors]

    def _set_grid(self, down: int, across: int) -> None:
        """Writes the inputs that depend only on a tile's shape, and so are the same for all of a camera's frames."""
        tower = self._tower
        grid = np.arange(down * across).reshape(down, across)
        patches = grid.ravel() if tower.merging == "downsample" else _squares(grid, tower.merge).ravel()
        self._order = np.concatenate([np.arange(self._leading_rows), patches + self._leading_rows])
        count = len(self._order)
        # Each row sees all the others, except a probe, whose keys go into the last slot and are not visible.
        probes = 1 if tower.has_probe else 0
        inputs: dict[str, Array | list[int]] = {
            "rows": [count],
            "outputs": [self.output_rows.stop],
            "slots": np.roll(np.arange(count), probes),
            "visible": [count - probes] * count,
            "tables": page_table(count),
        }
        if not tower.feeds_decoder:
            inputs["ids"] = np.maximum(np.arange(count) - probes, 0)  # of the position embedding
            inputs["first_row"] = [0] + [-1] * len(patches)  # where the class token or the probe is looked up
        else:
            self._position_rows = position_embeddings(tower, self._position_table, down, across)[self._order].ravel()
        if tower.stack.rotaries:
            inputs["positions"] = np.stack(np.divmod(patches, across), 1).ravel()
        if tower.merging == "downsample":
            padded = np.pad(grid + self._leading_rows, (0, -down % tower.merge), constant_values=tower.rows)
            inputs["squares"] = _squares(padded, tower.merge).swapaxes(0, 1).ravel()
            inputs["square_rows"] = [padded.size]
        write_inputs(self._runtime, tower.name, **inputs)
        self._grid = (down, across)

    def encode(self, pixels: Array) -> None:
        """Runs the tower on normalized float32 [height, width, 3], or on the frames that a patch spans, stacked."""
        tower = self._tower
        down, across = (length // tower.patch_size for length in pixels.shape[-3:-1])
        if self._grid != (down, across):
            self._set_grid(down, across)
        if pixels.ndim == 3:
            patches = cut_patches(pixels, tower.patch_size, tower.frames)
        else:
            frames = [cut_patches(frame, tower.patch_size).reshape(down * across, 3, -1) for frame in pixels]
            patches = np.stack(frames, axis=2).reshape(down * across, 3 * tower.frames * tower.patch_size**2)
        if tower.merge > 1:
            patches = patches[self._order[self._leading_rows :] - self._leading_rows]
        start = self._leading_rows * round_up(patches.shape[1], TILE)  # the rows before them stay zero
        self._runtime.write(f"{tower.name}.patches", as_in_buffer(patches), start)
        if tower.feeds_decoder:
            embedded = "hidden" if tower.first_norm else "x"
            self._runtime.write(f"{tower.name}.{embedded}", self._position_rows)
        self._runtime.run(tower.routine)

    @property
    def output_rows(self) -> range:
        """The rows of the output buffers that are the latest tile's result."""
        if not self._tower.feeds_decoder or self._tower.merging == "downsample":
            return range(self._tower.rows_per_tile)
        return range(self._tower.skipped_rows, len(self._order) // self._tower.merge**2)

    def fields(self) -> Array:
        """Returns the coordinate fields of the latest tile's rows. Only a native view has any."""
        if self._tower.view != "native":
            return np.empty((len(self.output_rows), 0), np.float32)
        down, across = self._grid
        return picture_fields(down // self._tower.merge, across // self._tower.merge)

    def read_rows(self) -> Array:
        """Returns the latest tile's rows: the outputs side by side, and then the coordinate fields."""
        rows = self.output_rows
        outputs = [read_activation(self._runtime, name, rows.stop, self._tower.head.out_width) for name in self.outputs]
        return np.hstack([*(output[rows.start :] for output in outputs), self.fields()])

    def read_predictions(self) -> Predictions:
        """Returns what a detection head made of the latest tile."""
        rows = self.output_rows.stop
        width = self._tower.head.out_width
        class_buffer, box_buffer = self.outputs
        classes = read_activation(self._runtime, class_buffer, rows, width + 2)
        embeddings, shifts, scales = np.split(classes, [width, width + 1], axis=1)
        return Predictions(embeddings, shifts, scales, read_activation(self._runtime, box_buffer, rows, 4))

    def read_hidden_state(self) -> Array:
        """Returns the rows that a projector got for the latest tile, with the patches in reading order."""
        stack = self._tower.stack
        buffer = "hidden" if stack.final_norm else "x"
        hidden = read_activation(self._runtime, f"{self._tower.name}.{buffer}", len(self._order), stack.width)
        return hidden[np.argsort(self._order)]
