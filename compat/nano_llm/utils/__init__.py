"""The helpers that NanoLLM's programs use."""

from nano.cli.prompts import SAMPLE_QUESTIONS as DefaultChatPrompts
from nano_llm.uncovered import missing_names
from nano_llm.utils.args import ArgParser
from nano_llm.utils.audio import (
    audio_db,
    audio_rms,
    audio_silent,
    convert_audio,
    find_audio_device,
    get_audio_devices,
    list_audio_devices,
    list_audio_inputs,
    list_audio_outputs,
    resample_audio,
)
from nano_llm.utils.console import KeyboardInterrupt, LogFormatter, print_table
from nano_llm.utils.images import ImageExtensions, ImageTypes, cuda_image, image_size, is_image, load_image, wrap_text
from nano_llm.utils.values import AttributeDict, convert_tensor, load_prompts

__all__ = [
    "ArgParser",
    "AttributeDict",
    "DefaultChatPrompts",
    "ImageExtensions",
    "ImageTypes",
    "KeyboardInterrupt",
    "LogFormatter",
    "audio_db",
    "audio_rms",
    "audio_silent",
    "convert_audio",
    "convert_tensor",
    "cuda_image",
    "find_audio_device",
    "get_audio_devices",
    "image_size",
    "is_image",
    "list_audio_devices",
    "list_audio_inputs",
    "list_audio_outputs",
    "load_image",
    "load_prompts",
    "print_table",
    "resample_audio",
    "wrap_text",
]
__getattr__ = missing_names(
    __name__,
    {
        "nano works without PyAudio. Use AudioInputDevice, or PyAudio itself.": "pyaudio_dtype",
        "nano works without PyTorch. Use convert_tensor, or torch itself.": "convert_dtype torch_image",
    },
)
