"""NanoLLM's text, video and speech plugins, with their channel numbers."""

from nano_llm.functions import BotFunctions, bot_function
from nano_llm.plugin import Callback
from nano_llm.plugins.audio import AudioInputDevice, AudioOutputDevice, AudioRecorder
from nano_llm.plugins.event_filter import EventFilter
from nano_llm.plugins.llm import ChatQuery, NanoLLM
from nano_llm.plugins.rate_limit import RateLimit
from nano_llm.plugins.speech import AutoASR, AutoTTS, PiperTTS, VADFilter, WhisperASR
from nano_llm.plugins.text import AutoPrompt, PrintStream, UserPrompt
from nano_llm.plugins.text_overlay import TextOverlay
from nano_llm.plugins.video import VideoOutput, VideoSource
from nano_llm.uncovered import ROBOTS, SEARCH, SPEECH, STUDIO, WEB, missing_names

__all__ = [
    "AudioInputDevice",
    "AudioOutputDevice",
    "AudioRecorder",
    "AutoASR",
    "AutoPrompt",
    "AutoTTS",
    "BotFunctions",
    "Callback",
    "ChatQuery",
    "EventFilter",
    "NanoLLM",
    "PiperTTS",
    "PrintStream",
    "RateLimit",
    "TextOverlay",
    "UserPrompt",
    "VADFilter",
    "VideoOutput",
    "VideoSource",
    "WhisperASR",
    "bot_function",
]
__getattr__ = missing_names(
    __name__,
    {
        SPEECH: "RivaASR RivaTTS FastPitchTTS XTTS",
        ROBOTS: "NanoVLA MimicGen RobotDataset",
        SEARCH: "NanoDB",
        STUDIO: "DynamicPlugin Mux Deduplicate DataTable DataLogger TerminalPlugin",
        WEB: "TextStream WebClient Tegrastats WebAudioIn WebAudioOut",
        "nano has ROS 2 nodes of its own, in nano_plugins.": "ROS2Connector",
        "nano's models do not hold up other threads. Use the plugin itself.": "ProcessProxy",
        "write the tool as a @bot_function.": "Clock Location AccuWeather HomeAssistant Notification",
    },
)
