"""The built-in graph nodes. docs/nodes.md is their manual.

Each is imported when it is first used, so that a command that only reads stored incidents starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nano_plugins.nodes.alerts.node import Alerts
    from nano_plugins.nodes.browser_camera import BrowserCamera
    from nano_plugins.nodes.chat_query import ChatQuery, Reset
    from nano_plugins.nodes.clip import ClipIndex, ClipLabels
    from nano_plugins.nodes.detector import Detector
    from nano_plugins.nodes.event_log import EventLog
    from nano_plugins.nodes.events import EventFilter, RateLimit
    from nano_plugins.nodes.frame_gate import FrameGate
    from nano_plugins.nodes.frame_query import FrameQuery
    from nano_plugins.nodes.frame_window import FrameWindow
    from nano_plugins.nodes.home_assistant.node import HomeAssistant
    from nano_plugins.nodes.mqtt.output import MqttOutput
    from nano_plugins.nodes.mqtt.prompt import MqttPrompt
    from nano_plugins.nodes.prompting import AutoPrompt, UserPrompt
    from nano_plugins.nodes.ros.tool import RosTool
    from nano_plugins.nodes.ros.topics import RosOutput, RosPrompt
    from nano_plugins.nodes.sinks import PrintStream
    from nano_plugins.nodes.speech.microphone import Microphone
    from nano_plugins.nodes.speech.speaker import Speaker
    from nano_plugins.nodes.speech.speech_to_text import SpeechToText
    from nano_plugins.nodes.speech.text_to_speech import TextToSpeech
    from nano_plugins.nodes.speech.voice_activity import VoiceActivity
    from nano_plugins.nodes.video_output import TextOverlay, VideoOutput
    from nano_plugins.nodes.video_source import VideoSource
    from nano_plugins.nodes.webhook import Webhook

__all__ = [
    "Alerts",
    "AutoPrompt",
    "BrowserCamera",
    "ChatQuery",
    "ClipIndex",
    "ClipLabels",
    "Detector",
    "EventFilter",
    "EventLog",
    "FrameGate",
    "FrameQuery",
    "FrameWindow",
    "HomeAssistant",
    "Microphone",
    "MqttOutput",
    "MqttPrompt",
    "PrintStream",
    "RateLimit",
    "Reset",
    "RosOutput",
    "RosPrompt",
    "RosTool",
    "Speaker",
    "SpeechToText",
    "TextOverlay",
    "TextToSpeech",
    "UserPrompt",
    "VideoOutput",
    "VideoSource",
    "VoiceActivity",
    "Webhook",
]

_MODULES = {
    "Alerts": "alerts.node",
    "AutoPrompt": "prompting",
    "BrowserCamera": "browser_camera",
    "ChatQuery": "chat_query",
    "ClipIndex": "clip",
    "ClipLabels": "clip",
    "Detector": "detector",
    "EventFilter": "events",
    "EventLog": "event_log",
    "FrameGate": "frame_gate",
    "FrameQuery": "frame_query",
    "FrameWindow": "frame_window",
    "HomeAssistant": "home_assistant.node",
    "Microphone": "speech.microphone",
    "MqttOutput": "mqtt.output",
    "MqttPrompt": "mqtt.prompt",
    "PrintStream": "sinks",
    "RateLimit": "events",
    "Reset": "chat_query",
    "RosOutput": "ros.topics",
    "RosPrompt": "ros.topics",
    "RosTool": "ros.tool",
    "Speaker": "speech.speaker",
    "SpeechToText": "speech.speech_to_text",
    "TextOverlay": "video_output",
    "TextToSpeech": "speech.text_to_speech",
    "UserPrompt": "prompting",
    "VideoOutput": "video_output",
    "VideoSource": "video_source",
    "VoiceActivity": "speech.voice_activity",
    "Webhook": "webhook",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.nodes.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
