"""The checks of `nano-edge doctor` for the libraries that nodes need: video, ROS 2 and MQTT."""

import os
import shutil
from argparse import Namespace
from importlib.util import find_spec

import av

from nano.cli.doctor import Finding
from nano.errors import InputError
from nano_plugins.nodes.mqtt.broker import paho_version
from nano_vision import gstreamer, jetson
from nano_vision.ros.node import message_type


def video(args: Namespace) -> Finding:
    details = {
        "pyav": av.__version__,
        "gstreamer": shutil.which(gstreamer.PROGRAM) is not None,
        "jetson_utils": jetson.find_jetson_utils() is not None,
    }
    others = {"GStreamer (for gst: and csi://)": "gstreamer", "jetson-utils (for hardware decoding)": "jetson_utils"}
    lines = [f"{name}: {'installed' if details[key] else 'not installed'}" for name, key in others.items()]
    summary = "\n".join([f"PyAV {av.__version__}", *lines])
    if find_spec("jetson_utils") and not details["jetson_utils"]:
        fix = "This jetson_utils has no video module, so it is not used. Build it from source with CMake."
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
