"""Make a bundle that another machine runs with no compiler, download or checkpoint."""

import argparse
import logging
from dataclasses import replace

from nano.builder.recipe import OPTIONS, Recipe
from nano.builder.store import export_bundle
from nano.cli.flags import add_load_flags
from nano.device.cpu import allowed_targets
from nano.device.cuda import find_gpu
from nano.device.memory import megabytes
from nano.device.targets import DEFAULT_KV_DTYPE, KV_DTYPES, Target, parse_targets
from nano.errors import DeviceError, choose
from nano.files import user_path
from nano.weights.source import CheckpointSource

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="Hugging Face id, checkpoint folder, or a bundle whose weights to keep")
    parser.add_argument(
        "-o", "--output", required=True, metavar="DIR", help="a new or empty folder, or a bundle to replace"
    )
    text = "host (the default), orin, thor, a GPU such as sm_90, or a CPU target; repeatable"
    parser.add_argument("--target", action="append", metavar="NAME", help=text)
    add_load_flags(parser, [*OPTIONS, "revision", "kv_dtype", "api_token"])


def _host_targets() -> list[Target]:
    """Returns this machine's targets: its GPU, if it has one, and its CPU."""
    cpu = Target(allowed_targets()[0])
    try:
        gpu = find_gpu()
    except DeviceError as reason:
        logger.info("Building for the CPU only, because %s.", reason)
        return [cpu]
    return [Target(gpu.target, gpu.driver_version[0]), cpu]


def run(args: argparse.Namespace) -> None:
    kv_dtype = choose("kv_dtype", args.kv_dtype or DEFAULT_KV_DTYPE, KV_DTYPES)
    targets: dict[str, Target] = {}
    for name in args.target or ["host"]:
        named = _host_targets() if name.lower() == "host" else parse_targets(name)
        for target in named:
            targets[target.name] = replace(target, kv_dtype=kv_dtype)
    recipe = Recipe.parse({name: getattr(args, name) for name in OPTIONS if getattr(args, name) is not None})
    source = CheckpointSource.parse(args.model, args.api_token, args.revision)
    output = user_path(args.output).resolve()
    bundle = export_bundle(source, recipe, list(targets.values()), output)
    size = megabytes(sum(file["bytes"] for file in bundle.files.values()))
    logger.info("Built %s for %s (%s). Use it with --model %s", source.name, " and ".join(targets), size, args.output)
    print(output)
