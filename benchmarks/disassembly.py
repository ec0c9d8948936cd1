"""Reports the CUDA kernels' registers, spills and load widths, from their machine code. It needs no GPU.

It needs the CUDA toolkit's cuobjdump and nvdisasm on PATH.
"""

import argparse
import re
import subprocess
import tempfile
from collections import Counter

from nano.architectures.families import read_spec
from nano.builder.generated import llama_config
from nano.builder.nvrtc import find_nvrtc
from nano.kernels.cuda.compile import generate_source, lower
from nano.kernels.forward import trace_model
from nano.weights.plan import plan_tensors
from nano.weights.schemes import DEFAULT_SCHEME, SCHEMES

SHAPES = {
    "SmolVLM-256M": {
        "model_type": "idefics3",
        "text_config": llama_config(576, 1, 9, 3, 1536, 49280),
        "vision_config": {"hidden_size": 768, "num_attention_heads": 12, "image_size": 512, "patch_size": 16},
        "scale_factor": 4,
    },
    "Llama-3.2-3B": llama_config(3072, 1, 24, 8, 8192, 128256),
    "Gemma-2-2B": {"model_type": "gemma2"},
    "Gemma-4-E2B": {"model_type": "gemma4_text", "hidden_size": 1536, "num_key_value_heads": 1},
    "Qwen3.5-35B-A3B": {"model_type": "qwen3_5_moe_text"},
}


def describe(config: dict, target: str) -> None:
    spec = read_spec(config)
    matrices = {plan.name: plan.format for plan in plan_tensors(spec, SCHEMES[DEFAULT_SCHEME]) if plan.format}
    kernels = trace_model(spec, matrices, lower).kernels
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(find_nvrtc(target, None).compile(generate_source(kernels), target))
        file.flush()
        usage, code = (
            subprocess.check_output(["cuobjdump", flag, file.name], text=True) for flag in ("-res-usage", "-sass")
        )
    resources = {name: rest for name, *rest in re.findall(r"Function (\w+):\s+REG:(\d+) STACK:(\d+)", usage)}
    bodies = dict(re.findall(r"Function : (\w+)\n(.*?)(?=Function :|\Z)", code, re.DOTALL))
    print(f"  {'kernel':16}{'rows':>8}{'registers':>11}{'stack':>7}  loads from global memory, by bytes a lane")
    for name, kernel in kernels.items():
        if name.startswith(("linear", "upprojection", "attend")):
            widths = Counter(int(bits or 32) // 8 for bits in re.findall(r"LDG\.E(?:\.[US]?(\d+))?", bodies[name]))
            loads = ", ".join(f"{count} x {width}" for width, count in sorted(widths.items(), reverse=True))
            rows = f"{kernel.fewest_rows}-{kernel.most_rows or ''}"
            print(f"  {name:16}{rows:>8}{resources[name][0]:>11}{resources[name][1]:>7}  {loads}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="sm_87")
    target = parser.parse_args().target
    for name, config in SHAPES.items():
        print(f"Shaped like {name}, for {target}")
        describe(config, target)


if __name__ == "__main__":
    main()
