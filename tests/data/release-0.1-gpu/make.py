"""Writes `int8/`, a tiny random Llama with Orin's GPU kernels. Run it with commit 6d14e53's checkout in PYTHONPATH."""

import shutil
from pathlib import Path

from nano.cli import main
from tests.support import checkpoints

OUTPUT = Path(__file__).parent.resolve() / "int8"
WORK = Path("/tmp/example-gpu")  # A bundle records the folder of its checkpoint.

checkpoint = checkpoints.tiny_llama(WORK / "tiny", intermediate_size=64, num_hidden_layers=1)
main(
    [
        "build",
        str(checkpoint),
        "--quantization",
        "q8f16_0",
        "--kv-dtype",
        "int8",
        "--target",
        "sm_87",
        "-o",
        str(OUTPUT),
    ]
)
shutil.rmtree(WORK)
