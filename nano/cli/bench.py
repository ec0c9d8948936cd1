"""Measure a model's speed and memory on this machine, or what its quantization costs in quality."""

import argparse
import json
import logging
import os
import statistics
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

from nano import __version__
from nano.arguments import check_integer
from nano.cli import flags, speed
from nano.cli.picture_quality import measure_picture_quality
from nano.cli.quality import measure_quality
from nano.device import clocks
from nano.device.board import find_board
from nano.device.cpu import cpu_name
from nano.device.cuda import find_gpu
from nano.device.energy import mean_watts
from nano.device.memory import peak_resident_bytes
from nano.errors import InputError, NanoError
from nano.files import user_path
from nano.model import NanoLLM
from nano.model.options import COMPILED_APIS
from nano.runtime import peak_rates
from nano.safe_text import error_lines, error_with_lines
from nano.weights.bundle import Bundle

logger = logging.getLogger(__name__)

Report = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_flags(parser)
    group = parser.add_argument_group("measurement")
    group.add_argument("--prompt-tokens", type=int, default=256, metavar="N", help="to prefill (default: 256)")
    group.add_argument("--new-tokens", type=int, default=64, metavar="N", help="to decode (default: 64)")
    group.add_argument(
        "--depth", type=int, default=0, metavar="N", help="tokens of context before decoding (default: 0)"
    )
    group.add_argument("--runs", type=int, default=5, metavar="N", help="to take the median of, after a warm-up")
    text = "instead of speed, compare with the unquantized model: on a text file, or on a folder of pictures"
    group.add_argument("--quality", metavar="PATH", help=text)
    text = "with --quality: the unquantized checkpoint, if --model is not that"
    group.add_argument("--reference", metavar="MODEL", help=text)
    group.add_argument("--json", action="store_true", help="print one JSON object")


def _load_reference(args: argparse.Namespace, default: str) -> NanoLLM:
    """Loads the unquantized model that --quality compares with."""
    if args.reference:
        return NanoLLM(args.reference, args.api_token, quantization="q0f16", max_context_len=args.max_context_len)
    options = flags.load_options(args) | {"api": None, "quantization": "q0f16", "calibration": None, "kv_dtype": None}
    try:
        return NanoLLM(args.model or default, **options)
    except NanoError as cause:
        note = "That was the unquantized reference, which --reference can name."
        raise error_with_lines(NanoError, [*error_lines(cause), note]) from None


def _describe_machine(config: Any) -> Report:
    report: Report = {"nano": __version__, "processor": find_gpu().name if config.device == "cuda" else cpu_name()}
    if board := find_board():
        report.update(board=board.model, jetpack=board.jetpack, power_mode=board.power_mode)
    return report


def _peak_rate_measures(model: NanoLLM, bundle: Bundle) -> dict[str, Callable[[], float]]:
    """Returns the functions that measure the hardware's peak rates, by their names in the report."""
    if model.config.device == "cuda":
        return {"memory_bandwidth_gb_per_s": lambda: peak_rates.gpu_bandwidth(find_gpu()) / 1e9}
    cpu = (bundle, model.config.target, model.config.threads)
    return {
        "memory_bandwidth_gb_per_s": lambda: peak_rates.cpu_bandwidth(*cpu) / 1e9,
        "peak_gmac_per_s": lambda: peak_rates.cpu_peak(*cpu) / 1e9,
    }


def _shares_of_peak(medians: dict[str, float], bundle: Bundle) -> Report:
    """Returns how much of the memory bandwidth decoding uses, and how much of the peak arithmetic prefill uses."""
    gb_per_s = medians["decode_tokens_per_s"] * peak_rates.bytes_per_token(bundle) / 1e9
    shares: Report = {"decode_share_of_bandwidth": round(gb_per_s / medians["memory_bandwidth_gb_per_s"], 2)}
    if peak := medians.get("peak_gmac_per_s"):
        gmac_per_s = medians["prefill_tokens_per_s"] * peak_rates.products_per_token(bundle) / 1e9
        shares["prefill_share_of_peak"] = round(gmac_per_s / peak, 2)
    return shares


def _energy(model: NanoLLM, tokens: int) -> Report:
    """Measures the power drawn while decoding, if the machine has sensors for it.

    This is a separate run with a one-token prompt, since reading the sensors would slow the timed runs.
    """
    rates: list[float] = []
    watts = mean_watts(lambda: rates.append(speed.decode_rate(model, tokens)))
    if watts is None:
        return {}
    return {"decode_watts": round(watts, 2), "decode_joules_per_token": round(watts / statistics.mean(rates), 4)}


def _clocks(model: NanoLLM, tokens: int) -> Report:
    """Reads a Jetson's clocks at the end of a reply, before their governors have had time to lower them."""
    if not find_board():
        return {}
    speed.decode_rate(model, tokens)
    readings = clocks.read_clocks()
    if clocks.can_fall(readings):
        logger.warning(clocks.ADVICE)
    return {f"{name}_clock_{key}": mhz for name, clock in readings.items() for key, mhz in asdict(clock).items()}


def _speed(args: argparse.Namespace) -> Report:
    sizes = {name: getattr(args, name) for name in ("prompt_tokens", "new_tokens", "depth", "runs")}
    for name, size in sizes.items():
        check_integer(flags.flag_name(name), size, least=0 if name == "depth" else 1)
    model = flags.load_model(args)
    config = model.config
    folder = model.backend.files.require("bench")
    bundle = Bundle(folder) if config.api in COMPILED_APIS else None
    measures: dict[str, Callable[[], float]] = {
        "prefill_tokens_per_s": partial(speed.prefill_rate, model, args.prompt_tokens),
        "decode_tokens_per_s": partial(speed.decode_rate, model, args.new_tokens, args.depth),
    }
    if model.has_vision:
        measures["picture_to_first_token_s"] = partial(speed.picture_seconds, model)
    for warm_up in measures.values():
        warm_up()
    peak = peak_resident_bytes()  # before the bandwidth is measured, which maps the weights a second time
    if bundle:
        measures |= _peak_rate_measures(model, bundle)
    rounds = [{name: measure() for name, measure in measures.items()} for _ in range(args.runs)]
    medians = {name: statistics.median(figures[name] for figures in rounds) for name in measures}
    return {
        **_describe_machine(config),
        **_clocks(model, args.new_tokens),
        "model": config.name,
        "quantization": config.quant,
        "target": config.target,
        "threads": config.threads,
        "context": config.max_length,
        **sizes,
        **{name: round(median, 3 if name.endswith("token_s") else 1) for name, median in medians.items()},
        **(_shares_of_peak(medians, bundle) if bundle else {}),
        **_energy(model, args.new_tokens),
        "planned_memory_mb": round(config.memory_plan["total"] / 1e6),
        "peak_memory_mb": round(peak / 1e6),
    }


def _quality(args: argparse.Namespace) -> Report:
    path = user_path(args.quality)
    if os.path.isdir(path):
        measure = measure_picture_quality
        default = str(flags.VISION_MODEL)  # A plain string, so that the earlier default is never loaded in its place.
    else:
        measure = measure_quality
        default = flags.TEXT_MODEL
    return measure(path, partial(flags.load_model, args, default), partial(_load_reference, args, default))


def _as_markdown(report: Report) -> str:
    width = max(map(len, report))
    lines = [
        ("Measure", "Value"),
        ("-" * width, "-" * 24),
        *((name.replace("_", " "), value) for name, value in report.items()),
    ]
    return "\n".join(f"| {name:{width}} | {value!s:24} |" for name, value in lines)


def run(args: argparse.Namespace) -> None:
    if args.quality:
        report = _quality(args)
    elif args.reference:
        raise InputError("--reference needs --quality, with a text file or a folder of pictures.")
    else:
        report = _speed(args)
    print(json.dumps(report) if args.json else _as_markdown(report))
