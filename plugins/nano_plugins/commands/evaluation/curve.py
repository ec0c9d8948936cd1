"""Draws the ROC curve, the true positive rate against the false positive rate at every threshold, as a PNG file."""

import io
import itertools
import os
import tempfile
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from nano.errors import InputError
from nano.files import user_path, write_atomically
from nano_plugins.commands.evaluation.metrics import Rate
from nano_plugins.commands.evaluation.report import title
from nano_plugins.commands.evaluation.scoring import Result
from nano_plugins.commands.evaluation.text import printable

# Pillow does not smooth lines, so the picture is drawn at this scale and then reduced. Sizes are at the larger scale.
_SCALE = 2
_WIDTH = 1440
_LEFT = 180
_TOP = 110
_SIDE = 1180
_LEGEND_TOP = _TOP + _SIDE + 160
_LINE_HEIGHT = 42
_LEGEND_COLUMNS = 76
_INK = "#222222"
_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
"""Okabe and Ito's palette, which people who are colour-blind can tell apart."""

Point = tuple[float, float]


@dataclass(frozen=True)
class _Series:
    """One curve, whose points are (false alarm rate, found rate)."""

    legend: list[str]
    points: list[Point]
    measured: Point
    advised: Point | None


def check_curve_path(name: str, inputs: Iterable[Path]) -> Path:
    """Returns the path, once it is known that the picture can be written there without replacing an input."""
    path = user_path(name)
    problem = f"Cannot write the curve to {printable(name)}"
    if path.suffix.lower() != ".png" or os.path.isdir(path):
        raise InputError(f"{problem}: give the name of a .png file.")
    target = Path(os.path.realpath(path))
    if os.path.exists(target) and any(each.resolve() == target for each in inputs if os.path.exists(each)):
        raise InputError(f"{problem}: it is one of the labelled pictures.")
    try:
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as cause:
        raise InputError(f"{problem}: {cause.strerror}.") from None
    return path


def _point(found: Rate, false_alarms: Rate) -> Point:
    return false_alarms.share, found.share


def _series(results: Sequence[Result]) -> Iterator[_Series]:
    for number, result in enumerate(results, 1):
        advice = result.advice
        heading = f"{number}. {title(result)}" if len(results) > 1 else title(result)
        for score in result.scores:
            if not score.curve:
                continue
            figures = f"Answer {printable(score.answer)}, AUC {score.curve.auc:.3f}"
            if advice:
                figures += f", advised threshold {advice.threshold}"
            yield _Series(
                legend=[*textwrap.wrap(heading, _LEGEND_COLUMNS, max_lines=3), figures],
                points=score.curve.points,
                measured=_point(score.found, score.false_alarms),
                advised=_point(advice.found, advice.false_alarms) if advice else None,
            )


def _pixel(point: Point) -> Point:
    return _LEFT + point[0] * _SIDE, _TOP + (1 - point[1]) * _SIDE


def _write(draw: ImageDraw.ImageDraw, at: Point, text: str, anchor: str, size: int = 30) -> None:
    draw.text(at, text, _INK, ImageFont.load_default(size), anchor)


def _mark(draw: ImageDraw.ImageDraw, at: Point, color: str, is_ring: bool) -> None:
    x, y = at
    radius = 22 if is_ring else 12
    draw.ellipse((x - radius, y - radius, x + radius, y + radius), None if is_ring else color, color, width=5)


def _draw_axes(draw: ImageDraw.ImageDraw) -> None:
    for tenth in range(11):
        share = tenth / 10
        draw.line([_pixel((share, 0)), _pixel((share, 1))], "#e4e4e4", 2)
        draw.line([_pixel((0, share)), _pixel((1, share))], "#e4e4e4", 2)
        x, y = _pixel((share, share))
        _write(draw, (x, _TOP + _SIDE + 30), f"{share:.0%}", "mt", 28)
        _write(draw, (_LEFT - 30, y), f"{share:.0%}", "rm", 28)
    draw.line([_pixel((0, 0)), _pixel((1, 1))], "#bbbbbb", 2)
    _write(draw, _pixel((0.52, 0.48)), "chance", "lm", 26)
    _write(draw, (_LEFT - 30, _TOP - 60), "Found", "rm", 34)
    _write(draw, (_LEFT + _SIDE / 2, _TOP + _SIDE + 95), "False alarms", "mm", 34)


def _draw_key(draw: ImageDraw.ImageDraw, has_advice: bool) -> None:
    y = _TOP - 60
    _mark(draw, (_LEFT + 500, y), _INK, is_ring=False)
    _write(draw, (_LEFT + 530, y), "as answered", "lm")
    if has_advice:
        _mark(draw, (_LEFT + 810, y), _INK, is_ring=True)
        _write(draw, (_LEFT + 850, y), "at the advised threshold", "lm")


def draw_curves(results: Sequence[Result]) -> Image.Image:
    series = list(_series(results))
    legend_lines = sum(len(each.legend) + 0.5 for each in series)
    image = Image.new("RGB", (_WIDTH, _LEGEND_TOP + round(legend_lines * _LINE_HEIGHT)), "white")
    draw = ImageDraw.Draw(image)
    _draw_axes(draw)
    _draw_key(draw, any(each.advised for each in series))
    y: float = _LEGEND_TOP
    for each, color in zip(series, itertools.cycle(_COLORS)):
        draw.line([_pixel(point) for point in each.points], color, 6, joint="curve")
        _mark(draw, _pixel(each.measured), color, is_ring=False)
        if each.advised:
            _mark(draw, _pixel(each.advised), color, is_ring=True)
        draw.line([(_LEFT - 100, y), (_LEFT - 30, y)], color, 8)
        for line in each.legend:
            _write(draw, (_LEFT, y), line, "lm")
            y += _LINE_HEIGHT
        y += _LINE_HEIGHT / 2
    return image.reduce(_SCALE)


def save_curves(results: Sequence[Result], path: Path) -> None:
    file = io.BytesIO()
    draw_curves(results).save(file, "PNG")
    write_atomically(path, file.getvalue())
