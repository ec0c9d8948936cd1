"""Formats results as a Markdown table and a bar chart."""

from dataclasses import dataclass
from html import escape


def _format_number(value: float) -> str:
    if value < 10:
        return f"{value:.2f}"
    if value < 100:
        return f"{value:.1f}"
    return f"{value:,.0f}"


@dataclass(frozen=True)
class Result:
    """The medians of one measure, for nano and for its best peer."""

    measure: str
    unit: str
    ours: float
    theirs: float
    peer: str

    @property
    def ratio(self) -> float:
        """How many times better nano is."""
        return self.ours / self.theirs if self.unit == "tokens/s" else self.theirs / self.ours

    def row(self) -> str:
        ours = _format_number(self.ours)
        theirs = _format_number(self.theirs)
        return f"| {self.measure}, {self.unit} | {ours} | {theirs} | {self.peer} | {self.ratio:.2f} |"


def table(results: list[Result]) -> str:
    return "\n".join(["| Measure | nano | Peer | Which | Ratio |", "|---|---|---|---|---|", *map(Result.row, results)])


def chart(results: list[Result]) -> str:
    """Returns an SVG with a white background, so that it reads the same on a dark page."""
    left = 300
    row_height = 28
    height = row_height * len(results) + 64
    unit = 380 / max(result.ratio for result in results)
    parts = [f'<rect width="740" height="{height}" fill="#fff"/>']
    for number, result in enumerate(results):
        y = 20 + number * row_height
        length = round(result.ratio * unit)
        parts += [
            f'<text x="{left - 10}" y="{y + 14}" text-anchor="end">{escape(result.measure)}</text>',
            f'<rect x="{left}" y="{y}" width="{length}" height="19" fill="#2f7d4f"/>',
            f'<text x="{left + length + 6}" y="{y + 14}">{result.ratio:.1f}&#215;</text>',
        ]
    level = left + round(unit)
    parts += [
        f'<path d="M{level} 12V{height - 40}" stroke="#111" stroke-dasharray="4 3"/>',
        f'<text x="{level}" y="{height - 22}" text-anchor="middle">the peer&#8217;s speed</text>',
    ]
    style = 'font-family="sans-serif" font-size="13" fill="#111"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 740 {height}" {style}>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )
