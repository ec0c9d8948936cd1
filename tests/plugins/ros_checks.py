"""test_ros.py runs these in a network namespace. The other end is plain rclpy, as in a robot's own program."""

import io
import json
import os
import signal
import socket
import subprocess
import sys
import time
from argparse import Namespace
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import rclpy
from geometry_msgs.msg import PointStamped, TwistStamped
from PIL import Image as Pillow
from rclpy.qos import ReliabilityPolicy, qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header, String

from nano import Agent, NanoError
from nano.graph.file import GraphFile
from nano_plugins import RosOutput, RosTool, VideoSource
from nano_plugins.commands import checks
from nano_plugins.nodes.ros import topics
from nano_vision import frame as frames
from tests.support.remote import PretendServer, delta, says

STAMP = {"stamp": {"sec": 1_798_178_343, "nanosec": 123_456_789}, "frame_id": "head_optical"}
RGB = np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8)


class Robot:
    def __init__(self):
        self.node = rclpy.create_node("robot", enable_rosout=False, start_parameter_services=False)

    def until(self, condition, each_time=lambda: None):
        deadline = time.monotonic() + 60
        while not (result := condition()):
            assert time.monotonic() < deadline, "It never happened."
            each_time()
            rclpy.spin_once(self.node, timeout_sec=0.05)
        return result

    def listen(self, kind, topic):
        self.node.create_subscription(kind, topic, (heard := []).append, 10)
        return heard

    def publisher(self, kind, topic, qos=10):
        publisher = self.node.create_publisher(kind, topic, qos)
        self.until(publisher.get_subscription_count)
        return publisher


@pytest.fixture(scope="module", autouse=True)
def ros():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == []
    rclpy.init()
    yield
    rclpy.shutdown()


@pytest.fixture
def robot():
    yield (made := Robot())
    made.node.destroy_node()


@contextmanager
def running(agent):
    try:
        yield agent.start()
    finally:
        agent.stop()


@contextmanager
def command(*arguments):
    with subprocess.Popen([sys.executable, "-m", "nano", *arguments], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
            process.send_signal(signal.SIGINT)
            assert process.wait(10) == 0
        finally:
            process.kill()


def header():
    made = Header(frame_id=STAMP["frame_id"])
    made.stamp.sec, made.stamp.nanosec = STAMP["stamp"].values()
    return made


def image(pixels, encoding, padding=0):
    rows = np.pad(pixels.reshape(len(pixels), -1), [(0, 0), (0, padding)], constant_values=255)
    size = {"height": len(rows), "width": pixels.shape[1], "step": rows.shape[1]}
    return Image(header=header(), encoding=encoding, data=rows.tobytes(), **size)


def yuv422(colours):
    """BT.601, for pairs of pixels that have the same colour."""
    matrix = np.array([[65.481, 128.553, 24.966], [-37.797, -74.203, 112], [112, -93.786, -18.214]]) / 255
    y, u, v = np.rint(colours @ matrix.T + [16, 128, 128]).astype(np.uint8).transpose(2, 0, 1)
    return np.stack([u, y, v, y], axis=-1).reshape(len(colours), -1, 2)


def test_a_cat_comes_back_as_a_stamped_answer(robot):
    cat = image(np.asarray(Pillow.open(os.environ["CAT"]).resize((320, 212)))[..., ::-1], "bgr8", padding=4)
    seen, answers = robot.listen(String, "/nano/seen"), robot.listen(String, "/nano/answer")
    with command("run", Path(__file__).parents[2] / "examples/ros_camera.yaml"):
        camera = robot.publisher(Image, "/camera/image_raw", qos_profile_sensor_data)
        event = json.loads(robot.until(lambda: seen, lambda: camera.publish(cat))[0].data)
        assert (event["source"], event["data"], event["header"]) == ("ros://camera/image_raw", "cat", STAMP)
        robot.publisher(String, "/nano/question").publish(String(data="What animal is this?"))
        answer = json.loads(robot.until(lambda: answers)[0].data)
        assert "cat" in answer["text"].lower()
        assert (answer["prompt"], answer["header"]) == ("What animal is this?", STAMP)


def test_watch_takes_a_compressed_topic(robot):
    jpeg = CompressedImage(header=header(), format="jpeg", data=Path(os.environ["CAT"]).read_bytes())
    arguments = ["--video-input", "ros://head/compressed", "--model", os.environ["TINY_VLM"], "--choices", "a"]
    with command("watch", *arguments) as process:
        camera = robot.publisher(CompressedImage, "/head/compressed")
        os.set_blocking(process.stdout.fileno(), False)
        line = robot.until(process.stdout.readline, lambda: camera.publish(jpeg))
        assert json.loads(line)["header"] == STAMP


def test_every_encoding_and_what_follows_a_bad_picture_or_a_silence(robot):
    seen, source = [], VideoSource("ROS:///camera", timeout=0.2)
    alpha, pairs = np.zeros((6, 10, 1), np.uint8), RGB.repeat(2, axis=1)
    cases = [
        (image(RGB, "rgb8"), RGB, 0),
        (image(RGB[..., ::-1], "bgr8", padding=2), RGB, 0),
        (image(np.dstack([RGB[..., ::-1], alpha]), "bgra8"), RGB, 0),
        (image(np.dstack([RGB, alpha]), "rgba8", padding=8), RGB, 0),
        (image(RGB[..., :1], "mono8", padding=3), RGB[..., [0, 0, 0]], 0),
        (image(yuv422(RGB), "yuv422", padding=6), pairs, 3),
        (image(yuv422(RGB)[..., ::-1], "yuv422_yuy2"), pairs, 3),
    ]
    short = image(RGB, "rgb8")
    short.height += 1

    def frame_of(message):
        seen.clear()
        camera.publish(message)
        return robot.until(lambda: seen)[0]

    def problem(words, each_time=lambda: None):
        robot.until(lambda: words in (source.runner.problem or ""), each_time)

    with running(Agent(source.add(seen.append))):
        problem("nothing publishes it")
        camera = robot.publisher(Image, "/camera", qos_profile_sensor_data)
        problem("its encoding is '16uc1'", lambda: camera.publish(image(RGB[..., :2], "16UC1")))
        problem("are not 10 x 7 pixels of rgb8", lambda: camera.publish(short))
        problem("silent")
        for message, expected, tolerance in cases:
            frame = frame_of(message)
            assert frame.pixels.shape == expected.shape and frame.pixels.dtype == np.uint8
            assert np.abs(frame.pixels.astype(int) - expected).max() <= tolerance, message.encoding
            assert frame.header.as_json() == STAMP and abs(frame.time - time.time()) < 60
        robot.node.destroy_publisher(camera)
        camera = robot.node.create_publisher(String, "/camera", 1)
        problem("it carries std_msgs/msg/String")
        robot.node.destroy_publisher(camera)
        camera = robot.publisher(CompressedImage, "/camera")
        problem("is broken", lambda: camera.publish(CompressedImage(format="jpeg", data=b"no")))
        problem("silent")
        Pillow.fromarray(RGB).save(png := io.BytesIO(), "PNG")
        assert (frame_of(CompressedImage(format="rgb8; png compressed bgr8", data=png.getvalue())).pixels == RGB).all()
        (ours,) = robot.node.get_subscriptions_info_by_topic("/camera")
        assert ours.qos_profile.reliability == ReliabilityPolicy.RELIABLE
        robot.node.destroy_publisher(camera)
        robot.publisher(CompressedImage, "/camera", qos_profile_sensor_data)  # which a reliable one would never match
    assert not source.runner.errors


def test_a_typed_event_has_its_frames_header_and_one_that_does_not_fit_is_reported(robot, caplog):
    heard = robot.listen(PointStamped, "/target")
    node = RosOutput("target", "geometry_msgs/msg/PointStamped", {"point.x": "data.x", "point.z": "probabilities.yes"})
    frame = frames.Frame(RGB, "camera", 0, 0, 0, header=frames.Header(*STAMP["stamp"].values(), STAMP["frame_id"]))
    with running(Agent(node)):
        robot.until(node._publisher.get_subscription_count)
        for x in (3, None, "left", float("nan")):
            node({"data": {"x": x}, "probabilities": {"yes": 0.5}}, frame=frame)
        node({"data": {"x": 4}, "probabilities": {"yes": 1}}, timestamp=12.25)
        robot.until(lambda: len(heard) == 2)
    assert [(each.point.x, each.point.y, each.point.z) for each in heard] == [(3, 0, 0.5), (4, 0, 1)]
    assert heard[0].header == header() and (heard[1].header.stamp.sec, heard[1].header.stamp.nanosec) == (
        12,
        25 * 10**7,
    )
    assert caplog.text.count("point.x of geometry_msgs/msg/PointStamped cannot be") == 3


SUBSCRIBER = """
import rclpy
from std_msgs.msg import String
rclpy.init()
node = rclpy.create_node("frozen", enable_rosout=False, start_parameter_services=False)
node.create_subscription(String, "/alarms", lambda message: print(message.data, flush=True), 64)
rclpy.spin(node)
"""


def test_a_frozen_subscriber_is_reported_and_keeps_no_event_from_another(robot, monkeypatch):
    monkeypatch.setattr(topics, "_CONFIRM_SECONDS", 0.2)
    heard = robot.listen(String, "/alarms")
    node = RosOutput("alarms", fields={"data": "text"})
    with subprocess.Popen([sys.executable, "-c", SUBSCRIBER], stdout=subprocess.PIPE, text=True) as frozen:
        try:
            with running(Agent(node)):
                robot.until(lambda: node._publisher.get_subscription_count() == 2)
                node("first")
                assert frozen.stdout.readline() == "first\n"
                robot.until(lambda: not node._outbox and node._unconfirmed_since is None)
                frozen.send_signal(signal.SIGSTOP)
                for n in range(5):
                    node(str(n))
                robot.until(lambda: len(heard) == 6 and "has stalled" in (node.runner.problem or ""))
                frozen.send_signal(signal.SIGCONT)
                assert [frozen.stdout.readline() for _ in range(5)] == [f"{n}\n" for n in range(5)]
                robot.until(lambda: not node.runner.problem)
        finally:
            frozen.kill()


def test_a_model_publishes_only_within_the_limits(robot, tmp_path):
    attempts = [
        {"twist_linear_x": 0.3, "twist_angular_z": 0},
        {"twist_linear_x": "nan", "twist_angular_z": 0},
        {"twist_linear_x": 0.1, "twist_angular_z": 0.25},
        {"twist_linear_x": 0.1, "twist_angular_z": 0, "twist_linear_y": 9},
        {"twist_linear_x": 0.1, "twist_angular_z": 0, "topic": "/arm"},
        {"twist_linear_x": 0.1},
        {"twist_linear_x": -0.2, "twist_angular_z": 1},
    ]
    calls = [{"index": n, "function": {"name": "drive", "arguments": json.dumps(a)}} for n, a in enumerate(attempts)]
    moves, records = robot.listen(TwistStamped, "/cmd_vel"), []
    with PretendServer() as server:
        server.answers += [[delta(tool_calls=calls), delta("tool_calls")], says("Done.")]
        limits = {"twist.linear.x": {"min": -0.2, "max": 0.2}, "twist.angular.z": [-1, 0, 1]}
        tool = {"name": "drive", "description": "Drives.", "topic": "/cmd_vel", "limits": limits}
        chat = {"type": "ChatQuery", "model": "owner/model", "load": {"base_url": server.url}}
        chat["ros_tools"] = [tool | {"message": "geometry_msgs/TwistStamped"}]
        nodes = {"orders": {"type": "RosPrompt", "topic": "/orders"}, "chat": chat}
        (tmp_path / "graph.json").write_text(json.dumps({"version": 1, "nodes": nodes, "edges": ["orders -> chat"]}))
        graph = GraphFile(tmp_path / "graph.json")
        graph.nodes["chat"].add(records.append, "tool_calls")
        for name, key in (("chat", "ros_tools"), ("orders", "topic")):
            with pytest.raises(NanoError, match="only in the graph file"):
                graph.tune(name, {key: None})
        with running(graph.agent):
            robot.publisher(String, "/orders").publish(String(data="Back up."))
            robot.until(lambda: moves and len(records) == len(attempts))
    assert [record["result"].split()[0] for record in records] == [*["Error:"] * 6, "Sent"]
    assert [(move.twist.linear.x, move.twist.linear.y, move.twist.angular.z) for move in moves] == [(-0.2, 0, 1)]
    assert abs(moves[0].header.stamp.sec - time.time()) < 60
    shown = server.bodies[0]["tools"][0]["function"]["parameters"]["properties"]
    assert (shown["twist_linear_x"]["maximum"], shown["twist_angular_z"]["enum"]) == (0.2, [-1, 0, 1])


def test_the_model_is_told_when_nothing_listens(monkeypatch):
    monkeypatch.setattr("nano_plugins.nodes.ros.tool._DISCOVERY_SECONDS", 0)
    tool = RosTool("say", "Speaks.", "/speech", "std_msgs/String", {"data": {"max_length": 5}})
    assert "at most 5 characters" in tool.run({"data": "Too long"})
    assert "Nothing listens to /speech" in tool.run({"data": "Hello"})


def limited(message, limits):
    return lambda: RosTool("it", "", "/it", message, limits)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: VideoSource("ros://my camera"), "written as /camera/image_raw"),
        (lambda: RosOutput("/a", "std_msgs/Strang"), "no ROS message type"),
        (lambda: RosOutput("/a", "os.path"), "written as geometry_msgs/Twist"),
        (lambda: RosOutput("/a", "std_msgs/Bool"), "with fields"),
        (lambda: RosOutput("/a", "geometry_msgs/Twist", {"linear.X": "data"}), "Did you mean 'linear"),
        (limited("geometry_msgs/Twist", {"linear.x": {"max": 1}}), "must be {min: A, max: B}"),
        (limited("geometry_msgs/Twist", {"linear.x": {"min": 1, "max": 0}}), "above its max"),
        (limited("std_msgs/UInt8", {"data": {"min": 0, "max": 256}}), "cannot be 256"),
        (limited("std_msgs/Bool", {"data": []}), "list of the values"),
        (limited("sensor_msgs/Joy", {"axes": [1]}), "Unknown number, text or boolean field"),
    ],
)
def test_mistakes(make, message):
    with pytest.raises(NanoError, match=message):
        make()


def test_the_doctor_finds_ros():
    assert checks.ros(Namespace()).details["rclpy"]
