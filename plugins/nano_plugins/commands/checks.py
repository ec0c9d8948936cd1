"""The checks of `nano-edge doctor` for the libraries that nodes need: video, ROS 2 and MQTT."""

import os
import shutil
from argparse import Namespace
from importlib.util import find_spec

import av

from nano.cli.doctor import Finding
from nano.device.board import find_board
from nano.errors import InputError
from nano_plugins.nodes.mqtt.broker import paho_version
from nano_vision import gstreamer, jetson, nvdec
from nano_vision.ros.node import message_type


def _decoder(has_jetson_utils: bool) -> str:
    """Returns what decodes an RTSP camera's H.264 and H.265, in the order in which a camera tries them."""
    if nvdec.is_usable():
        return nvdec.DECODER
    return "jetson-utils" if has_jetson_utils else "software"


def video(args: Namespace) -> Finding:
    utils = jetson.find_jetson_utils()
    decoder = _decoder(bool(utils) and jetson.decodes(utils, "rtsp://"))
    details = {
        "pyav": av.__version__,
        "gstreamer": shutil.which(gstreamer.PROGRAM) is not None,
        "jetson_utils": utils is not None,
        "decoder": decoder,
    }
    others = {"GStreamer (for gst:, csi:// and hardware decoding)": "gstreamer", "jetson-utils": "jetson_utils"}
    lines = [f"{name}: {'installed' if details[key] else 'not installed'}" for name, key in others.items()]
    where = "in software" if decoder == "software" else f"in hardware, by {decoder}"
    summary = "\n".join([f"PyAV {av.__version__}", *lines, f"Cameras' H.264 and H.265 are decoded {where}"])
    if find_spec("jetson_utils") and not utils:
        fix = "This jetson_utils has no video module, so it is not used. Build it from source with CMake."
        return Finding(summary, details, "warning", fix)
    if decoder == "software" and nvdec.has_decoder():
        missing = ", ".join(nvdec.missing_elements())
        fix = f"{nvdec.DECODER} is here, but not {missing}. Run: apt install gstreamer1.0-plugins-bad"
        return Finding(summary, details, "warning", fix)
    if decoder == "software" and find_board():
        fix = "For hardware decoding, run: apt install nvidia-l4t-gstreamer gstreamer1.0-tools gstreamer1.0-plugins-bad"
        return Finding(summary, details, "warning", fix)
    return Finding(summary, details)


def ros(args: Namespace) -> Finding:
    release = os.environ.get("ROS_DISTRO")
    if not release and not find_spec("rclpy"):
        return Finding("rclpy (for ROS 2): not installed, or not sourced", {"rclpy": False})
    try:
        message_type("sensor_msgs/Image")
    except InputError as error:
        fix = "Install nano for the Python that ROS was built for, and install its sensor_msgs."
        return Finding(str(error), {"rclpy": False}, "warning", fix)
    domain = os.environ.get("ROS_DOMAIN_ID") or "0"
    return Finding(f"ROS 2 {release or 'from pip'}, domain {domain}", {"rclpy": True, "release": release})


def mqtt(args: Namespace) -> Finding:
    try:
        version = paho_version()
    except InputError as error:
        return Finding(str(error), {"paho": None})
    return Finding(f"paho-mqtt {version}", {"paho": version})
