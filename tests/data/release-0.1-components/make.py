"""Writes the files in this folder. Run it with commit 6d14e53 installed, and its checkout in PYTHONPATH.

`siglip/` is a bundle of the tests' tiny random SigLIP. The self-test results are for the bundles in ../release-0.1,
and `vectors.json` has what the release made of one picture and one text.
"""

import json
import os
import shutil
from pathlib import Path

from nano import ClipModel
from nano.builder.recipe import Recipe
from nano.builder.store import export_bundle
from nano.device.targets import Target
from nano.weights.source import Source
from tests.support import checkpoints

OUTPUT = Path(__file__).parent.resolve()
RELEASE = OUTPUT.with_name("release-0.1")
WORK = Path("/tmp/example-components")  # A bundle records the folder of its checkpoint.

os.environ["NANO_CPU"] = "x86-portable"
checkpoint = checkpoints.tiny_clip(WORK / "tiny-siglip", "Siglip")
targets = [Target("x86-portable"), Target("arm-portable")]
export_bundle(Source.parse(checkpoint), Recipe(), targets, OUTPUT / "siglip", self_test=True)
for name in ("clip", "vlm"):
    export_bundle(Source.parse(RELEASE / name), Recipe(), [], WORK / name, self_test=True)
    shutil.copyfile(WORK / name / "self-test.json", OUTPUT / f"{name}-self-test.json")

vectors = {}
for folder in (RELEASE / "clip", OUTPUT / "siglip"):
    with ClipModel(folder) as model:
        image = model.embed_image(RELEASE / "photos" / "0.png")
        vectors[folder.name] = {"image": image.tolist(), "text": model.embed_text("a red door").tolist()}
(OUTPUT / "vectors.json").write_text(json.dumps(vectors) + "\n")
shutil.rmtree(WORK)
