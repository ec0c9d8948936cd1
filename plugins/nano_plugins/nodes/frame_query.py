"""A node that asks a vision model the same questions about each frame."""

import time
from typing import Any

from nano import ChatHistory, NanoLLM, Plugin, StreamingResponse
from nano.arguments import as_list
from nano.decoding.options import Options, is_typed
from nano.errors import InputError
from nano.media.pictures import Picture
from nano.model.defaults import VISION_MODEL
from nano.prompt.templates import Template
from nano_plugins.nodes.captions import Asked
from nano_plugins.nodes.event_fields import CROP_FIELDS, FRAME_FIELDS, Fields, fields_of, reply_fields
from nano_plugins.nodes.event_values import Values
from nano_plugins.nodes.frame_window import FrameClip
from nano_plugins.nodes.model_node import ModelNode
from nano_plugins.nodes.prompt_length import check_prompts_fit
from nano_plugins.nodes.sinks import stamp_of
from nano_plugins.nodes.threshold import Threshold
from nano_vision.frame import Frame
from nano_vision.zones import Points, Region

_POLL_SECONDS = 0.05
_MOST_PROMPTS = 32
_MOST_CHARACTERS = 100_000
_MOST_DRAFTS = 1024


def describe(frame: Frame) -> dict[str, Any]:
    """Returns the fields with which an answer names its frame, and the object in a detector's crop."""
    detection = {"detection": frame.cutout.detection} if frame.cutout else {}
    return {"source": frame.source, "frame": frame.number, "time": frame.time} | stamp_of(frame) | detection


def _envelope(frame: Frame) -> dict[str, Any]:
    """Returns the metadata for an answer. One about a crop goes on with the whole frame, so snapshots stay whole."""
    return {"frame": frame.cutout.whole, "source": frame.source} if frame.cutout else {"frame": frame}


def _answer(
    frame: Frame, prompt: str, reply: StreamingResponse, typed: bool, threshold: Threshold | None
) -> dict[str, Any]:
    answer = describe(frame) | {"prompt": prompt, "text": reply.text}
    if typed:
        answer["data"] = reply.data
    if threshold and reply.finish_reason == "stop":
        answer["text"], answer["data"] = threshold.apply(reply.text, reply.data, reply.probabilities)
    if reply.reasoning:
        answer["reasoning"] = reply.reasoning
    if reply.scores:
        answer["scores"] = reply.score_records()
    if reply.probabilities:
        answer["probabilities"] = reply.probabilities
    return answer | {"finish_reason": reply.finish_reason, "latency": round(time.monotonic() - frame.arrival, 3)}


def _frames(input: Any, metadata: dict[str, Any]) -> list[Frame]:
    frames = as_list(metadata.get("frame") if isinstance(input, dict | str) else input)
    if not frames or not all(isinstance(frame, Frame) for frame in frames):
        raise InputError("FrameQuery takes frames, or answers about them.")
    return frames


class FrameQuery(ModelNode, accepts=Frame | list | dict | str | tuple, produces=dict):
    """Takes a frame, a list of frames or an earlier answer about a frame, and puts out a dict for each answer.

    With a `threshold`, the positive choice, or true for a boolean field, is given when it is at least that likely.
    With a `zone` or `masks`, the model sees only that part, and the frame that goes on with the answer stays whole.
    """

    tunable = ("prompts", "system_prompt", "threshold", *ModelNode.tunable)

    def __init__(
        self,
        prompts: str | list[str],
        model: str | NanoLLM = VISION_MODEL,
        system_prompt: str | None = None,
        load: dict[str, Any] | None = None,
        *,
        threshold: float | None = None,
        zone: Points | None = None,
        masks: list[Points] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(model, load, options)
        self._region = Region.parse(zone, masks)
        self.threshold = threshold
        self._template: Template | None = None
        self._picture_shapes: list[tuple[int, ...]] = []
        """The shapes of the pictures that were last asked about."""
        self._was_cut_off = False
        self.tune(prompts=prompts, system_prompt=system_prompt)
        self._drafts: dict[tuple[str, str], str] = {}
        """The last answer for each source and prompt, which is a good guess at the next."""

    def settings(self) -> dict[str, Any]:
        own = {"prompts": self.prompts, "system_prompt": self.system_prompt, "threshold": self.threshold}
        return own | super().settings()

    def tune(self, **values: Any) -> None:
        prompts = as_list(values.pop("prompts"))
        system_prompt = values.pop("system_prompt")
        if not 0 < len(prompts) <= _MOST_PROMPTS or not all(isinstance(text, str) and text.strip() for text in prompts):
            raise InputError(f"There must be from 1 to {_MOST_PROMPTS} prompts, and each must be some text.")
        if sum(map(len, [*prompts, system_prompt or ""])) > _MOST_CHARACTERS:
            raise InputError(f"The prompts are over {_MOST_CHARACTERS:,} characters.")
        probability = values.pop("threshold", self.threshold)
        Options.parse(self.options | values)  # A mistake in these comes before what it means for the threshold.
        threshold = Threshold.parse(probability, self.options | values, self.is_remote)
        if self._template and (prompts, system_prompt) != (self.prompts, self.system_prompt):
            check_prompts_fit(self.model, self._template, prompts, system_prompt, self._picture_shapes)
        super().tune(**values)
        self.prompts: list[str] = prompts
        self.system_prompt: str | None = system_prompt
        self.threshold = probability
        self._questions = (prompts, system_prompt, self.options, threshold)  # They change as one, for `process`.

    def event_fields(self, output: str) -> Fields:
        return FRAME_FIELDS | reply_fields(self.options, self.is_remote) | {"scores": {}, "latency": {}} | CROP_FIELDS

    def event_values(self, output: str) -> Values:
        return super().event_values(output) | {"prompt": self.prompts}

    def check_senders(self, senders: list[tuple[Plugin, str]]) -> None:
        for sender, output in senders:
            fields = fields_of(sender, output)
            if not sender.input_names and fields is not None and "frame" not in fields:
                raise InputError(
                    f"{sender.name} puts out text that is about no frame, but {self.name} takes frames or answers "
                    "about them. To ask typed questions, use AutoPrompt and ChatQuery."
                )

    def largest_frame_side(self) -> int | None:
        return self._region.frame_side_for(self.largest_picture_side)

    def open(self) -> None:
        if not self.model.has_vision:
            raise InputError(f"{self.model.config.name} cannot see pictures. Try {VISION_MODEL}.")
        self._template = self.model.backend.template(None)

    def _remember(self, question: tuple[str, str], answer: str) -> None:
        self._drafts[question] = answer
        if len(self._drafts) > _MOST_DRAFTS:
            del self._drafts[next(iter(self._drafts))]

    def _show_cut_off(self, is_cut_off: bool, options: dict[str, Any]) -> None:
        """Shows a problem for as long as typed answers end early. Those have no `data`, so no filter on it matches."""
        if is_cut_off:
            limit = options.get("max_new_tokens", Options.max_new_tokens)
            problem = f"Answers are cut off before they are complete. Raise max_new_tokens, which is {limit}"
            self.report_problem(f"{problem}, or ask for less.", lasting=True)
        elif self._was_cut_off:
            self.clear_problem()
        self._was_cut_off = is_cut_off

    def process(self, input: Any, **metadata: Any) -> None:
        if isinstance(input, dict | str) and "frame" in metadata and metadata["frame"] is None:
            self.report_drop("its frame was lost while it waited")
            return
        frames = _frames(input, metadata)
        prompts, system_prompt, options, threshold = self._questions
        asked = Asked(self, tuple(prompts))
        views = [self._region.view(frame.pixels) for frame in frames]
        shown = views[:1] if isinstance(input, FrameClip) else views  # A clip shrinks to fit.
        self._picture_shapes = [view.shape for view in shown]
        media = [input.as_video(views)] if isinstance(input, FrameClip) else [Picture(view) for view in views]
        replies = []
        histories = [ChatHistory(self.model, self._template, system_prompt) for _ in prompts]
        try:
            for history, prompt in zip(histories, prompts, strict=True):
                for each in media:
                    history.append("user", each)
                history.append("user", text=prompt)
                draft: dict[str, Any] = {"draft": self._drafts.get((frames[-1].source, prompt))}
                replies.append(history.generate(**draft | options))
                if len(replies) == 1:
                    next(replies[0], None)  # The frame is then in the cache, for the others to share.
            typed = is_typed(options)
            for prompt, reply in zip(prompts, replies, strict=True):
                while not reply.join(_POLL_SECONDS):
                    if self.interrupted:
                        self.report_drop("interrupted")
                        return
                answer = _answer(frames[-1], prompt, reply.wait(), typed, threshold)
                self.output(answer, asked=asked, **_envelope(frames[-1]))
                self._remember((frames[-1].source, prompt), reply.text)
            self._show_cut_off(typed and any(reply.finish_reason == "length" for reply in replies), options)
        finally:
            for history in histories:
                history.reset()  # This stops its reply, and frees the frame without waiting for the collector.
