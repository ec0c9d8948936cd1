"""Video in and out: through jetson-utils where it is installed, as in NanoLLM, and otherwise through nano's own."""

from contextlib import suppress
from typing import Any

import numpy as np

from nano.arrays import from_numpy
from nano.backoff import Backoff
from nano.errors import InputError, choose
from nano_llm.options import logger, warn_unused
from nano_llm.plugin import Plugin
from nano_llm.plugins.recording import Recording
from nano_llm.plugins.streams import Camera, Files
from nano_llm.utils.images import Pixels, cuda_image, to_pixels
from nano_vision.address import parse_address
from nano_vision.jetson import find_jetson_utils
from nano_vision.urls import for_gstreamer


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value}


def _check_without_jetson_utils(options: dict[str, Any], *tuning: str) -> None:
    if "save" in options:
        raise InputError("Saving a stream as it is needs jetson-utils. Without it, name a file as the video output.")
    warn_unused({name: options.get(name) for name in tuning}, "That needs jetson-utils.")


class VideoSource(Plugin):
    """Puts out frames: cudaImages with jetson-utils, and otherwise RGB arrays with a `width` and a `height`."""

    def __init__(
        self,
        video_input: Any = "/dev/video0",
        video_input_width: int | None = 640,
        video_input_height: int | None = 480,
        video_input_codec: str | None = None,
        video_input_framerate: float | None = None,
        video_input_save: str | None = None,
        loops: int | None = None,
        num_buffers: int | None = None,
        return_copy: bool = True,
        return_tensors: str = "cuda",
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "outputs": "image"})
        self.resource = str(video_input or "/dev/video0")
        self.return_copy = return_copy
        self.return_tensors = choose("return_tensors", return_tensors, ("cuda", "np", "pt"))
        self.options = _given(width=video_input_width, height=video_input_height, codec=video_input_codec, loop=loops)
        self.options |= _given(framerate=video_input_framerate, save=video_input_save, numBuffers=num_buffers)
        self._utils = find_jetson_utils()
        self.stream = self._open()
        self.file = self.stream.GetOptions()["resource"]["protocol"] == "file" if self._utils else self._is_files

    @property
    def _is_files(self) -> bool:
        return isinstance(self.stream, Files)

    def _resource_for_jetson_utils(self) -> str:
        """Encodes a URL's password, and silences the library's log if that would show a secret."""
        if not self.resource.strip().lower().startswith("rtsp://"):
            return self.resource
        address = parse_address(self.resource)
        if address.name != address.location and hasattr(self._utils, "Log"):
            self._utils.Log.SetLevel("silent")
        return for_gstreamer(address.location)

    def _open(self) -> Any:
        if self._utils:
            resource = self._resource_for_jetson_utils()
            try:
                return self._utils.videoSource(resource, options=self.options)
            except Exception:  # The library raises nothing more specific, and the name may hold a password.
                raise InputError("jetson-utils cannot open the video input.") from None
        _check_without_jetson_utils(self.options, "codec", "framerate")
        address = parse_address(self.resource)
        size = (self.options.get("width"), self.options.get("height"))
        return Camera(address, size) if address.is_live else Files(address, size, self.options.get("loop", 0))

    @property
    def streaming(self) -> bool:
        return bool(self.stream.IsStreaming())

    @property
    def eos(self) -> bool:
        return not self.streaming

    def connect(self, plugin: Any, channel: int | str = 0, direction: str = "send", **kwargs: Any) -> Plugin:  # type: ignore[override]
        """Connects a receiver. One that is slower than a camera gets its newest frame."""
        return super().connect(plugin, channel, direction, **{"policy": None if self.file else "latest", **kwargs})

    def _grab(self, timeout: int) -> Any:
        try:
            return self.stream.Capture(format="rgb8", timeout=timeout)
        except Exception:
            if not self._utils:
                raise
            if self.file and self.eos:  # jetson-utils raises the same for an end as for a failure.
                return None
            raise InputError("jetson-utils cannot read the video input.") from None

    def capture(self, timeout: int = 2500, retries: int = 8, **kwargs: Any) -> Any:
        """Returns the next frame, which also goes to the output, or None. `timeout` is in milliseconds."""
        for _ in range(retries):
            image = self._grab(timeout)
            if image is not None:
                return self.output(self._convert(image, kwargs))
            if self.stop_flag or (self.file and self.eos):
                break
        return None

    def _convert(self, image: Any, choices: dict[str, Any]) -> Any:
        kind = choices.get("return_tensors") or self.return_tensors
        if kind != "cuda":
            return from_numpy(np.array(to_pixels(image)), kind)
        if isinstance(image, Pixels):
            return image
        # jetson-utils only lends a frame, and overwrites it a few captures later.
        image = self._utils.cudaMemcpy(image) if choices.get("return_copy", self.return_copy) else image
        self._utils.cudaDeviceSynchronize()
        return image

    def reconnect(self) -> None:
        self.stream.Close()
        self.stream = self._open()

    def run(self) -> None:
        if self._is_files:
            self.stream.drops_late = False
        backoff = Backoff()
        while not self.stop_flag:
            try:
                if self.capture() is not None:
                    backoff.reset()
                    continue
            except Exception as error:
                self.report_problem(error)
            if self.file:
                return
            if self._utils and not self.stopping.wait(backoff.next_pause()):
                logger.warning("The video input has stopped. Opening it again.")
                with suppress(InputError):
                    self.reconnect()

    def _release(self) -> None:
        self.stream.Close()


class VideoOutput(Plugin):
    """Shows, streams or records frames. With None as its output it discards them."""

    def __init__(
        self,
        video_output: Any = "webrtc://@:8554/output",
        video_output_codec: str | None = None,
        video_output_bitrate: int | None = None,
        video_output_save: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "outputs": 0})
        self.resource = str(video_output or "")
        options = _given(codec=video_output_codec, bitrate=video_output_bitrate, save=video_output_save)
        scheme, marked, _ = self.resource.lower().partition("://")
        utils = find_jetson_utils() if self.resource else None
        if utils:
            argv = [] if scheme == "display" else ["--headless"]
            try:
                self.stream = utils.videoOutput(self.resource, argv=argv, options=options)
            except Exception:  # The library raises nothing more specific.
                raise InputError("jetson-utils cannot open the video output. Its log says why.") from None
            return
        if marked and scheme != "file":
            raise InputError(f"A {scheme}:// output needs jetson-utils. Name an .mp4 file, or use `nano-edge serve`.")
        _check_without_jetson_utils(options, "codec", "bitrate")
        self.stream = Recording(self.resource.removeprefix("file://"))

    def process(self, input: Any, **metadata: Any) -> None:
        self.stream.Render(input if isinstance(self.stream, Recording) else cuda_image(input))

    def _release(self) -> None:
        if self.stop_flag:  # One bad frame does not end a recording.
            self.stream.Close()
