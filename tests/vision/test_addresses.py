"""How video inputs are parsed and named. Only URLs on loopback are opened."""

import re
import shlex
from urllib.parse import unquote, urlsplit

import pytest

from nano import Agent, NanoError
from nano.graph.environment import substitute
from nano.graph.file import GraphFile
from nano_plugins import EventFilter, VideoSource
from nano_vision.address import parse_address
from tests.support.appliance import eventually
from tests.support.cameras import NumberedCamera, tcp_server
from tests.support.tools import require_program

PASSWORDS = [
    "a#b",
    "12#b",
    "12/b",
    "12?b",
    "a?b=c",
    "?abc=d",
    "a/b@c",
    "@",
    "a@b#c",
    "a:b",
    "50%",
    "a b",
    "pä密",
    "[a]",
    "a+b&c",
    "",
]


def meaning(location):
    parts = urlsplit(location)
    return unquote(parts.username), unquote(parts.password), parts.netloc.rpartition("@")[2], parts.path


@pytest.mark.parametrize("host", ["cam", "cam.local:554", "10.0.0.5", "[fe80::1]:8554"])
def test_a_typed_password_may_hold_any_character(host):
    for password in PASSWORDS:
        address = parse_address(f" RTSP://me@site.com:{password}@{host}/live\n")
        assert meaning(address.location) == ("me@site.com", password, host, "/live")
        assert address.name == f"rtsp://{host}/live"


@pytest.mark.parametrize("password", [*PASSWORDS, "1/user=a", "a@10.0.0.1/b?key=c", 'it\'s "a" \\ !'])
def test_a_password_from_a_variable_is_never_misread(password, monkeypatch):
    require_program("gst-launch-1.0")
    monkeypatch.setenv("PASSWORD", password)
    address = parse_address(substitute("rtsp://me:${PASSWORD}@cam/live"))
    assert meaning(address.location) == ("me", password, "cam", "/live") and address.name == "rtsp://cam/live"
    pipeline = parse_address(substitute("gst:rtspsrc location=rtsp://me:${PASSWORD}@cam/1 user-pw=${PASSWORD} ! a"))
    _, location, setting, _, _ = shlex.split(pipeline.location)
    assert meaning(location.removeprefix("location=")) == ("me", password, "cam", "/1")
    assert setting == f"user-pw={password}"


def test_a_password_in_a_query_is_encoded(monkeypatch):
    monkeypatch.setenv("PASSWORD", "a&b#c+d e")
    address = parse_address(substitute("http://cam/snap.cgi?pwd=${PASSWORD}&channel=1"))
    assert address.location == "http://cam/snap.cgi?pwd=a%26b%23c%2Bd%20e&channel=1"
    assert address.name == "http://cam/snap.cgi?channel=1"
    assert parse_address("http://cam/v?pwd=a#b").location == "http://cam/v?pwd=a%23b"


@pytest.mark.parametrize(
    "url",
    [
        "http://cam/v.cgi?user=me@site.com",
        "http://cam:80/v.cgi?user=me@site.com",
        "http://me:pw@cam/v.cgi?user=me@site.com",
        "http://nvr:1984/api/stream.mjpeg?src=rtsp://me:pw@10.0.0.5/1",
        "http://10.0.0.5:8080/@door/live",
        "http://nvr.local:8080/door@2x.jpg",
        "rtsp://cam:554/user=admin&password=P@ss",
        "rtsp://me:a%23b@cam/1",
        "rtsp://me@cam",
    ],
)
def test_a_valid_url_is_left_as_it_is(url):
    assert parse_address(url).location == url


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("rtsp://me:s3/c@r#et@cam/1", "rtsp://cam/1"),
        ("rtsp://nvr/cam/realmonitor?channel=2&subtype=0", r"rtsp://nvr/cam/realmonitor\?channel=2&subtype=0"),
        ("rtsp://nvr/Streaming/Channels/101", "rtsp://nvr/Streaming/Channels/101"),
        ("rtsp://nvr/Streaming/Channels/1201", "rtsp://nvr/Streaming/Channels/1201"),
        ("rtsp://cam/h264Preview_01_main", "rtsp://cam/h264Preview_01_main"),
        ("rtsp://cam/axis-media/media.amp", "rtsp://cam/axis-media/media.amp"),
        ("rtsp://nvr:8554/front_door", "rtsp://nvr:8554/front_door"),
        ("rtsp://nvr/door1", "rtsp://nvr/door1"),
        ("rtsp://nvr/LoadingDock_sub", "rtsp://nvr/LoadingDock_sub"),
        ("rtsp://cam:554/user=admin&password=s3cret&channel=1", r"rtsp://cam:554\?channel=1"),
        ("rtsp://cam/user=admin_password=s3cret_channel=3_stream=0.sdp", r"rtsp://cam\?channel=3#\w{4}"),
        ("http://cam/v.cgi?src=porch&p=s3cret", r"http://cam/v.cgi#\w{4}"),
        ("http://cam/v.cgi?user=me@site.com&pwd=s3cret", r"http://camera#\w{4}"),
        ("rtsp://cam/user=admin&password=P@s3cret", r"rtsp://camera#\w{4}"),
        ("rtsps://nvr:7441/aB3dE9fGh1JkLm0p?enableSrtp", r"rtsps://nvr:7441#\w{6}"),
        ("rtsp://nvr/live/0f8fad5b-d9cb-469f-a165-70867728950e/0", r"rtsp://nvr/live#\w{6}"),
        ("rtsp://cam/admin/letmein/1", r"rtsp://cam#\w{6}"),
        ("rtsp://cam/hunter2", r"rtsp://cam#\w{6}"),
        ("rtsp://cam/123456", r"rtsp://cam#\w{6}"),
        ("http://cam/video#s3cret", r"http://cam#\w{6}"),
    ],
)
def test_a_name_hides_the_secret_wherever_it_is(url, name):
    assert re.fullmatch(name, parse_address(url).name)


def test_different_cameras_have_different_names_that_outlast_a_change_of_password():
    paths = [f"stream?src={name}" for name in ("porch", "yard", "shed")] + [f"aB3dE9f{n}" for n in range(100)]
    names = [parse_address(f"http://me:old@nvr/{path}").name for path in paths]
    assert len(set(names)) == len(paths)
    assert names == [parse_address(f"http://me:new@nvr/{path}").name for path in paths]


def passes_filter(source, wanted):
    passed = []
    node = EventFilter(fields={"source": wanted})
    node.observers.append(lambda *event: passed.append(event))
    node.process("yes", source=source)
    return bool(passed)


@pytest.mark.parametrize(
    ("url", "first_name"),
    [
        ("rtsp://me:pw@nvr:8554/kiln1", "rtsp://nvr:8554/kiln1"),
        ("rtsp://nvr/PaintBooth?channel=2&token=abc", "rtsp://nvr/PaintBooth?channel=2"),
        ("http://nvr/quarry2/v.cgi?src=porch", "http://nvr/quarry2/v.cgi#55f2"),
    ],
)
def test_a_filter_still_knows_a_camera_by_the_name_that_the_first_release_gave_it(url, first_name):
    source = parse_address(url).name
    assert source != first_name and passes_filter(source, first_name) and passes_filter(source, source)
    assert not passes_filter(source, first_name.replace("nvr", "other")) and not passes_filter(source, f"{first_name}1")


def test_cameras_that_differ_only_in_a_secret_are_numbered():
    seen = set()
    with tcp_server(NumberedCamera()) as host:
        urls = [f"http://{host}/{rest}" for rest in ("live?token=a", "live?token=b", "live?token=a", "main?token=a")]
        sources = [VideoSource(url).connect(lambda frame: seen.add(frame.source)) for url in urls]
        agent = Agent(sources[::-1]).start()
        try:
            eventually(lambda: len(seen) == 3)
        finally:
            agent.stop()
    names = [f"http://{host}/{rest}" for rest in ("live (1)", "live (2)", "live (1)", "main")]
    assert [source.name for source in sources] == names and seen == set(names)
    assert [passes_filter(name, f"http://{host}/live") for name in names] == [True, True, True, False]
    assert [passes_filter(name, names[1]) for name in names] == [False, True, False, False]


def test_a_cameras_name_is_short_and_on_one_line():
    inputs = [start + end for start in ("/dev/video0\n", "rtsp://cam" + "/live" * 500 + "/") for end in "12"]
    names = {parse_address(text).name for text in inputs}
    assert len(names) == 4 and all(len(name) < 200 and name.isprintable() for name in names)


def graph_with(video_input, folder):
    nodes = f'  cam: {{type: VideoSource, video_input: "{video_input}"}}\n  gate: {{type: FrameGate}}'
    (folder / "graph.yaml").write_text(f"version: 1\nnodes:\n{nodes}\nedges: [cam -> gate]\n")
    return GraphFile(folder / "graph.yaml")


@pytest.mark.parametrize(
    ("written", "value", "name"),
    [
        ("${CAM}", "rtsp://me:pw@cam/live/letmein", r"rtsp://cam/live#\w{6}"),
        ("${CAM}", "rtsp://me:pw@cam/stream1", "rtsp://cam/stream1"),
        ("${CAM}", "rtsp://me:pw@nvr/front_door", "rtsp://nvr/front_door"),
        ("rtsp://cam/porch/${CAM}", "letmein", r"rtsp://cam/porch#\w{6}"),
        ("rtsp://me:${CAM}@cam/porch", "1/abc=d", "rtsp://cam/porch"),
    ],
)
def test_a_path_from_the_environment_is_not_shown(written, value, name, tmp_path, monkeypatch):
    monkeypatch.setenv("CAM", value)
    assert re.fullmatch(name, graph_with(written, tmp_path).nodes["cam"].address.name)


@pytest.mark.parametrize(
    "text",
    [
        "rtsp:/me:s3cret@cam/1",
        "rtsp//me:s3cret@cam/1",
        "rtsp:///me:s3cret@cam/1",
        "rtps://me:s3cret@cam/1",
        "rtsp ://me:s3cret@cam/1",
        "'rtsp://me:s3cret@cam/1'",
        "me:s3cret@cam/1",
        "rtsp://me:s3cret/1",
        "rtsp://me:s3cret cam/1",
        "rtsp://cam@me:s3cret/1",
        "rtsp://me:s3cret@cam:port/1",
        "rtsp://me:s3cret@[::1/1",
        "10.0.0.5/s3cret",
        "cam/user=me&password=s3cret",
        "file://me:s3cret@cam/1",
        "rtsp://me:" + "s3cret" * 30 + "@cam/1",
        "rtsp://me:s3cret\0@cam/1",
        "~s3cret\ud800",
        "s3cret" * 9999,
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_a_mistyped_url_is_refused_without_being_quoted(text):
    with pytest.raises(NanoError) as refusal:
        parse_address(text)
    assert "s3cret" not in str(refusal.value) and len(str(refusal.value)) < 200


def test_a_variable_that_names_nothing_is_not_quoted(tmp_path, monkeypatch):
    monkeypatch.setenv("CAM", "s3cret")
    with pytest.raises(NanoError, match=r"There is no video, picture or folder cam/\$\{CAM\}"):
        graph_with("cam/${CAM}", tmp_path)


@pytest.mark.parametrize(("name", "message"), [("gone.mp4", "There is no"), ("ftp://me:secret@host/a", "ftp://host/a")])
def test_bad_addresses(name, message):
    with pytest.raises(NanoError, match=message):
        parse_address(name)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("rtsp://cam/1", {"start": 0}, "start is for a video file"),
        ("rtsp://cam/1", {"size": "640x480"}, "size is for a V4L2 or CSI camera"),
        ("http://cam/1", {"transport": "UDP"}, "transport is for an rtsp:// camera"),
        ("rtsp://cam/1", {"transport": "tpc"}, "Unknown transport"),
        ("rtsp://cam/1", {"max_side": 0}, "max_side must be"),
        ("/dev/video9", {"size": "hd"}, "1280x720"),
        ("/dev/video9", {"rate": 0}, "rate must be"),
        ("/dev/video9", {"format": "mjpg"}, "Did you mean 'mjpeg'"),
        (__file__, {"start": "1:75"}, "h:mm:ss"),
        (__file__, {"start": "1:75:00"}, "h:mm:ss"),
        (__file__, {"start": "-1"}, "h:mm:ss"),
        (__file__, {"start": "1:00:00", "end": "59:59.5"}, r"after start \(3600\)"),
    ],
)
def test_options_are_checked_at_once(text, options, message):
    with pytest.raises(NanoError, match=message):
        VideoSource(text, **options)
