"""Microphones and speakers. They need PortAudio and the voice extra, but only once they are opened."""

from nano.speech.devices.choice import DeviceInfo, list_devices
from nano.speech.devices.microphone import SoundInput
from nano.speech.devices.process import SoundDeviceError
from nano.speech.devices.speaker import SoundDevice

__all__ = ["DeviceInfo", "SoundDevice", "SoundDeviceError", "SoundInput", "list_devices"]
