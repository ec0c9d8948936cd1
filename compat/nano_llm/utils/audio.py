"""NanoLLM's helpers for sound, which it passes around as bytes, arrays or tensors."""

import math
from typing import Any

import numpy as np

from nano.arrays import Array, from_numpy, is_tensor, to_numpy
from nano.errors import InputError
from nano.media.sound import Sound
from nano.speech.devices import list_devices

_SILENT_DB = -100.0


def _as_array(samples: Any) -> Array:
    if isinstance(samples, bytes | bytearray):
        return np.frombuffer(samples, np.int16)
    if not (isinstance(samples, np.ndarray) or is_tensor(samples)):
        raise TypeError(f"Samples must be bytes, an array or a tensor, not {type(samples).__name__}.")
    return to_numpy(samples)


def convert_audio(samples: Any, dtype: Any = np.int16) -> Any:
    """Converts between integer and float samples, and rescales them. A torch dtype gives a tensor."""
    array = _as_array(samples)
    is_torch = type(dtype).__module__ == "torch"
    wanted = np.dtype(str(dtype).removeprefix("torch.") if is_torch else dtype)
    if array.dtype != wanted:
        if array.dtype.kind != "f":
            array = array / np.iinfo(array.dtype).max
        if wanted.kind != "f":
            array = np.clip(array, -1, 1, dtype=np.float64) * np.iinfo(wanted).max
        array = array.astype(wanted)
    return from_numpy(array, "pt" if is_torch else "np")


def as_sound(samples: Any, rate: int) -> Sound:
    """Returns NanoLLM's samples as nano's Sound."""
    array = _as_array(samples).squeeze()
    return Sound(np.atleast_1d(array if array.dtype == np.int16 else convert_audio(array, np.float32)), int(rate))


def resample_audio(samples: Any, orig_freq: int = 16000, new_freq: int = 16000, warn: Any = None) -> Any:
    """Returns the samples at another rate, in the type that they came in."""
    if orig_freq == new_freq:
        return samples
    resampled = as_sound(samples, orig_freq).resampled(int(new_freq))
    return convert_audio(resampled.samples.copy(), getattr(samples, "dtype", np.int16))


def audio_rms(samples: Any) -> float:
    """Returns the root of the mean square, where 1 is full scale."""
    levels = convert_audio(samples, np.float64)
    return math.sqrt(np.mean(np.square(levels))) if levels.size else 0.0


def audio_db(samples: Any) -> float:
    rms = audio_rms(samples)
    return 20 * math.log10(rms) if rms else _SILENT_DB


def audio_silent(samples: Any, threshold: float = 0.0) -> bool:
    """Returns whether the level is at most `threshold`, which a negative one never is."""
    return audio_rms(samples) <= threshold


def samples_in_chunk(audio_chunk: float, rate: int) -> int:
    """Returns the length of an `audio_chunk`, which is in seconds if it is under 16, and otherwise in samples."""
    if not audio_chunk > 0:
        raise InputError(f"audio_chunk must be above 0, not {audio_chunk!r}.")
    return max(int(audio_chunk * rate if audio_chunk < 16 else audio_chunk), 1)


def get_audio_devices(audio_interface: Any = None) -> list[dict[str, Any]]:
    """Returns the devices, with PyAudio's keys for their number, name and channels."""
    return [
        {"index": each.number, "name": each.name, "maxInputChannels": each.inputs, "maxOutputChannels": each.outputs}
        for each in list_devices()
    ]


def find_audio_device(device: int | str | None, audio_interface: Any = None) -> dict[str, Any]:
    """Returns the device with this number or name. For None, that is the last."""
    for each in get_audio_devices()[::-1]:
        if device is None or str(device).lower() in (str(each["index"]), each["name"].lower()):
            return each
    raise InputError(f"There is no sound device {device!r}. --list-audio-devices shows those that there are.")


def _print_devices(devices: list[dict[str, Any]], direction: str) -> None:
    print(f"{direction} devices:")
    for each in devices:
        if channels := each[f"max{direction}Channels"]:
            print(f"{each['index']:4}  {each['name']} ({channels} channels)")


def list_audio_inputs() -> None:
    _print_devices(get_audio_devices(), "Input")


def list_audio_outputs() -> None:
    _print_devices(get_audio_devices(), "Output")


def list_audio_devices() -> None:
    devices = get_audio_devices()
    _print_devices(devices, "Input")
    _print_devices(devices, "Output")
