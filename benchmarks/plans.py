"""Prints the memory plan on a GPU for each model, or its refusal. A folder needs only the config, and no weights."""

import argparse
from pathlib import Path

from nano.architectures.families import read_spec
from nano.builder.contents import contents_of_checkpoint
from nano.builder.recipe import Recipe
from nano.device.memory import resident_bytes
from nano.errors import NanoError
from nano.model.loaders.needs import compiled_needs
from nano.weights.configs import read_config

CONTEXTS = (1024, 4096)


def plan(folder: Path, rest_of_process: int) -> str:
    recipe = Recipe()
    contents = contents_of_checkpoint(recipe.configure(read_config(folder)), recipe)
    spec = read_spec(contents.config)
    needs = compiled_needs(spec, contents.tensors(spec), on_gpu=True, kv_dtype="float16")
    totals = (rest_of_process + needs.total(min(context, spec.decoder.max_positions)) for context in CONTEXTS)
    return " | ".join([*(f"{total / 1e9:.1f} GB" for total in totals), "pictures" if spec.vision else "text"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    rest_of_process = resident_bytes()
    for folder in parser.parse_args().folders:
        try:
            print(f"| {folder.name} | {plan(folder, rest_of_process)} |", flush=True)
        except NanoError as refusal:
            print(f"| {folder.name} | Refused: {refusal} |", flush=True)


if __name__ == "__main__":
    main()
