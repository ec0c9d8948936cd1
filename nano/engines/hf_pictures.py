"""Shows pictures to any of transformers' image-text models, through the model's own processor."""

import threading
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from nano.engines.hf_library import failing_as, torch, transformers
from nano.engines.whole_pictures import CUT_PICTURE
from nano.errors import InputError, ModelError
from nano.files import read_json_object
from nano.media.processor import Grid
from nano.media.whole import WholePicture

_SETTINGS_FILES = ("processor_config.json", "preprocessor_config.json", "tokenizer_config.json")
_TILING_SWITCHES = ("do_image_splitting", "crop_to_patches")
"""The settings by which processors add close-ups to the view of a whole picture."""
_UNUSED_PARTS = ("video_processor", "feature_extractor", "audio_processor")
_BEFORE = "A"
_AFTER = "B"
_PROBE_GRID = (224, 224)
_REMEMBERED_SIZES = 256


class PlacedPicture(NamedTuple):
    """A picture, and the rows of a prompt that it takes."""

    image: Image.Image
    rows: range


class _AbsentPart(dict[str, Any]):
    """Stands in for a part of a processor. That may set attributes on it, and writes it into its log as JSON."""


def has_processor(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _SETTINGS_FILES[:2])


def _processor_class(folder: Path, config: Any) -> Any:
    files = (read_json_object(folder / name, ModelError) for name in _SETTINGS_FILES if (folder / name).is_file())
    for name in (settings.get("processor_class") for settings in files):
        found = getattr(transformers, name, None) if isinstance(name, str) else None
        if isinstance(found, type) and issubclass(found, transformers.ProcessorMixin):
            return found
    # TrOCR's is a plain pair of an image processor and a tokenizer.
    return transformers.PROCESSOR_MAPPING.get(type(config), transformers.TrOCRProcessor)


def load_processor(folder: Path, config: Any) -> Any:
    """Loads a processor without its parts for video and sound, since those need torchvision and other libraries."""
    with failing_as(f"transformers cannot prepare pictures for {config.model_type} models"):
        whole = _processor_class(folder, config)
        unused = {name: _AbsentPart() for name in whole.get_attributes() if name in _UNUSED_PARTS}
        lenient: Any = type(whole.__name__, (whole,), {"check_argument_for_proper_class": lambda *_: None})
        with suppress(AttributeError):  # A few processors read settings from those parts.
            return lenient.from_pretrained(folder, trust_remote_code=False, **unused)
        return whole.from_pretrained(folder, trust_remote_code=False)


class ProcessorPictures(WholePicture):
    """A tiling that also turns a prompt's tokens and pictures into the model's inputs."""

    is_captioner = False

    def __init__(self, processor: Any, crop: bool, detail: str) -> None:
        super().__init__(crop)
        self._processor = processor
        self._lock = threading.Lock()
        """Prompts are laid out on their callers' threads, and the processor's tokenizer is not safe to share."""
        switches = (name for name in _TILING_SWITCHES if hasattr(processor.image_processor, name))
        self._options = dict.fromkeys(switches, False) if detail == "low" else {}

    def _process(self, text: str | None, images: list[Image.Image]) -> dict[str, Any]:
        with self._lock:
            inputs = self._processor(images=images, text=text, return_tensors="pt", **self._options)
        return {name: value for name, value in inputs.items() if name != "labels"}

    @abstractmethod
    def inputs(self, tokens: list[int], pictures: Sequence[PlacedPicture]) -> dict[str, Any]:
        """Returns the arguments of `generate`. The tokens in the pictures' rows are ignored."""


class _Markup(NamedTuple):
    """What a processor puts in place of a picture's token: rows from one control token to another, amid text."""

    before: str
    rows: int
    after: str


class InlinePictures(ProcessorPictures):
    """The pictures of a chat model, whose processor expands a token wherever the template has put one.

    The processor never sees the prompt, whose text might name control tokens. It gets an outline with the same
    pictures, and whatever it returns for each token of that is spread over the prompt's rows.
    """

    def __init__(self, processor: Any, crop: bool, detail: str) -> None:
        super().__init__(processor, crop, detail)
        self._tokenizer = processor.tokenizer
        self.token = self.row_token = str(processor.image_token)
        self.placeholder = self.token
        added = self._tokenizer.added_tokens_decoder
        self._control = {number for number, token in added.items() if token.special or token.content == self.token}
        self._markup = lru_cache(_REMEMBERED_SIZES)(self._find_markup)

    def _next_control(self, tokens: list[int], start: int) -> int:
        return next((row for row in range(start, len(tokens)) if tokens[row] in self._control), len(tokens))

    def _first_text(self, tokens: list[int]) -> int:
        return next(row for row, token in enumerate(tokens) if token not in self._control)

    def _find_markup(self, grid: Grid) -> _Markup | None:
        """Returns None if the processor does anything to a text but expand the token in place."""
        outline = f"{_BEFORE}{self.token}{_AFTER}"
        try:
            tokens = self._process(outline, [Image.new("RGB", (grid[1], grid[0]))])["input_ids"][0].tolist()
        except ValueError as cause:
            raise InputError(f"This model cannot take a picture of {grid[1]} x {grid[0]} pixels: {cause}") from None
        text_start = self._first_text(tokens)
        start = self._next_control(tokens, text_start)
        stop = len(tokens) - self._next_control(tokens[::-1], 0)
        with self._lock:
            before = self._tokenizer.decode(tokens[text_start:start]).lstrip(" ")
            after = self._tokenizer.decode(tokens[stop:]).lstrip(" ")
        if start >= stop or not before.startswith(_BEFORE) or not after.endswith(_AFTER):
            return None
        return _Markup(before.removeprefix(_BEFORE), stop - start, after.removesuffix(_AFTER))

    @property
    def expands_in_place(self) -> bool:
        return self._markup(_PROBE_GRID) is not None

    def _markup_of(self, grid: Grid) -> _Markup:
        markup = self._markup(grid)
        if markup is None:
            raise InputError(f"This model cannot take a picture of {grid[1]} x {grid[0]} pixels.")
        return markup

    def _count_rows(self, grid: Grid) -> int:
        return self._markup_of(grid).rows

    def markup(self, grid: Grid) -> str:
        markup = self._markup_of(grid)
        return markup.before + super().markup(grid) + markup.after

    def inputs(self, tokens: list[int], pictures: Sequence[PlacedPicture]) -> dict[str, Any]:
        if any(len(rows) != self.count_rows(image.size[::-1]) for image, rows in pictures):
            raise InputError(CUT_PICTURE)
        # Neighbours stay neighbours in the outline, since Mllama lets the text after them see them all.
        starts = {picture.rows.start for picture in pictures}
        outline = _BEFORE + "".join(self.token + ("" if rows.stop in starts else _AFTER) for _, rows in pictures)
        inputs = self._process(outline, [picture.image for picture in pictures])
        outline_tokens = inputs.pop("input_ids")[0].tolist()
        inputs.pop("position_ids", None)  # `generate` works them out.

        sources = self._sources(outline_tokens, len(tokens), pictures)
        for name, value in inputs.items():
            is_per_token = torch.is_tensor(value) and value.shape[:2] == (1, len(outline_tokens))
            if is_per_token and name not in self._processor.image_processor.model_input_names:
                inputs[name] = value[:, sources]
        tokens = list(tokens)
        for row in (row for picture in pictures for row in picture.rows):
            tokens[row] = outline_tokens[sources[row]]
        return inputs | {"input_ids": torch.tensor([tokens])}

    def _sources(self, outline: list[int], length: int, pictures: Sequence[PlacedPicture]) -> list[int]:
        """Returns the outline's row for each of the prompt's. Text gets the row of the text in the same gap."""
        place = self._first_text(outline)
        sources: list[int] = []
        for _, rows in pictures:
            sources += [place] * (rows.start - len(sources))
            start = self._next_control(outline, place)
            place = start + len(rows)
            sources += range(start, place)
        if place >= len(outline) or outline[place - 1] not in self._control or self._control & set(outline[place:]):
            raise InputError("This model lays out several pictures otherwise than one. Show it one at a time.")
        return sources + [place] * (length - len(sources))


class CaptionerPictures(ProcessorPictures):
    """The picture of a model that takes one picture and one text, and whose processor arranges the two itself.

    Its template puts the picture last, as one row. The rows before it are the text, and those after it the reply.
    """

    is_captioner = True

    def __init__(self, processor: Any, crop: bool, detail: str, token: str) -> None:
        """`token` is any control token that the template can use to mark the picture."""
        super().__init__(processor, crop, detail)
        self.token = self.row_token = self.placeholder = token

    @property
    def template(self) -> str:
        """The chat template, which shows the model only the picture and the latest question."""
        return (
            "{% set found = namespace(pictures=0) %}"
            "{% for message in messages %}{% for part in message.content if part.type == 'image' %}"
            "{% set found.pictures = found.pictures + 1 %}{% endfor %}{% endfor %}"
            "{% if found.pictures > 1 %}{{ raise_exception('This model takes one picture in a chat.') }}{% endif %}"
            "{% for message in (messages | selectattr('role', 'eq', 'user') | list)[-1:] %}"
            "{% for part in message.content if part.type == 'text' %}{{ part.text }}{% endfor %}{% endfor %}"
            f"{{% if found.pictures %}}{{{{ {self.token!r} }}}}{{% endif %}}"
        )

    def _count_rows(self, grid: Grid) -> int:
        return 1

    def inputs(self, tokens: list[int], pictures: Sequence[PlacedPicture]) -> dict[str, Any]:
        if len(pictures) != 1:
            raise InputError("This model answers only about a picture. Give it exactly one.")
        tokenizer = self._processor.tokenizer
        with self._lock:
            text = tokenizer.decode(tokens[: pictures[0].rows.start], skip_special_tokens=True)
        if any(token.special and token.content in text for token in tokenizer.added_tokens_decoder.values()):
            raise InputError("This model's processor would read a name in the text as a control token. Leave it out.")
        return self._process(text, [pictures[0].image])


def read_pictures(processor: Any, spare_token: str, crop: bool, detail: str) -> ProcessorPictures:
    """Finds out how a processor takes pictures, by trying it. `spare_token` is as for CaptionerPictures."""
    if getattr(processor, "image_token", None):
        inline = InlinePictures(processor, crop, detail)
        with suppress(InputError), failing_as("transformers cannot prepare a picture for this model"):
            if inline.expands_in_place:
                return inline
    return CaptionerPictures(processor, crop, detail, spare_token)
