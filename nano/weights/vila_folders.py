"""VILA's layout, in which the decoder, the tower and the projector are each a checkpoint in a folder of its own."""

from pathlib import Path

PARTS = {"llm": "", "vision_tower": "vision_tower.", "mm_projector": "mm_projector."}
"""Each folder, with the prefix that its tensors get in the whole model."""


def is_in_parts(folder: Path) -> bool:
    return (folder / "llm" / "config.json").is_file()


def text_folder(folder: Path) -> Path:
    """Returns the folder in which any checkpoint has its decoder and its tokenizer."""
    return folder / "llm" if is_in_parts(folder) else folder


def processor_folder(folder: Path) -> Path:
    """Returns the folder in which any checkpoint has its image processor's settings."""
    return folder / "vision_tower" if is_in_parts(folder) else folder
