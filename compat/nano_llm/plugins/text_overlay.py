"""A plugin that draws text on frames."""

from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from nano.errors import InputError
from nano_llm.chat.stream import remove_special_tokens
from nano_llm.options import pick
from nano_llm.plugin import Plugin
from nano_llm.utils.images import Pixels, cuda_image, is_cuda_image, to_pixels, wrap_lines

_STYLE = {"font": None, "font_size": 32, "prefix_text": None, "color": "#78d715", "background": "#000000"}
_DEFAULTS = {**_STYLE, "opacity": 0.4, "x": 5, "y": 5, "line_spacing": None, "line_length": None}


class TextOverlay(Plugin):
    """Draws the latest text, or with `multiple_inputs` each sender's, on a copy of each frame."""

    multiple_inputs: bool

    def __init__(self, multiple_inputs: bool = False, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "outputs": "image"})
        self.add_parameters(**_DEFAULTS | pick(kwargs, _DEFAULTS), multiple_inputs=multiple_inputs)
        self.text: dict[Any, str] = {}

    def process(self, input: Any, sender: Any = None, **metadata: Any) -> Any:
        if isinstance(input, str):
            self.text[sender if self.multiple_inputs else None] = remove_special_tokens(input)
            return None
        image = Image.fromarray(to_pixels(input))
        self._draw(image, **{name: getattr(self, name) for name in _DEFAULTS})
        return cuda_image(image) if is_cuda_image(input) else np.array(image).view(Pixels)

    def _draw(self, image: Image.Image, font: str | None, font_size: float, x: int, y: int, **style: Any) -> None:
        try:
            face = ImageFont.truetype(font, font_size) if font else ImageFont.load_default(font_size)
        except OSError:
            raise InputError(f"Cannot read the font {font}. Give a TrueType file, or leave it out.") from None
        shade = (*ImageColor.getrgb(style["background"])[:3], round(255 * style["opacity"]))
        draw = ImageDraw.Draw(image, "RGBA")
        length = style["line_length"] or (image.width - x) / face.getlength("n")
        for text in list(self.text.values()) or [""]:
            for line in wrap_lines(f"{style['prefix_text'] or ''} {text}".strip(), length):
                draw.rectangle(draw.textbbox((x, y), line, face), shade)
                draw.text((x, y), line, style["color"], face)
                y += style["line_spacing"] or round(font_size) + 4
