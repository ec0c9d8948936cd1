import numpy as np
import pytest
from skimage.measure import points_in_poly

from nano.errors import InputError
from nano.graph.testing import run_plugin
from nano_plugins import FrameGate, FrameQuery
from nano_vision.frame import Frame
from nano_vision.gate import Gate
from nano_vision.zones import Line, Polygon, Region
from tests.support.alerts import LEFT, QUESTION, RIGHT, SeeingServer, is_red, scene

TRIANGLE = ((0.0, 0.0), (1.0, 0.0), (0.5, 0.75))


@pytest.mark.parametrize(
    "written",
    ["0,0,1,0,0.5,0.75", " 0,0 1,0 .5,.75 ", "(0, 0); (1, 0); (0.5, 0.75)", [0, 0, 1, 0, 0.5, 0.75], TRIANGLE],
)
def test_points_may_be_text_numbers_or_pairs(written):
    assert Polygon.parse("A zone", written).points == TRIANGLE


@pytest.mark.parametrize(
    ("zone", "masks", "message"),
    [
        ("100,50,640,480", None, "not pixels"),
        ("0,0,1", None, "an x and a y"),
        ("left half", None, "an x and a y"),
        ([True, 0, 1, 1], None, "an x and a y"),
        (5, None, "an x and a y"),
        ("nan,0,1,1", None, "from 0 to 1"),
        ("0,0.5,1,0.5", None, "encloses nothing"),
        (None, [0, 0, 0.5, 0.5], "a list of polygons"),
        ("0,0,0.5,0.5", ["0,0,0.6,0.6"], "hide the whole zone"),
    ],
)
def test_a_wrong_region_is_refused_with_its_cause(zone, masks, message):
    with pytest.raises(InputError, match=message):
        Region.parse(zone, masks)


def test_a_line_names_its_directions_by_the_picture():
    assert Line.parse("A line", "1,0.5,0,0.6").directions == ("down", "up")
    assert Line.parse("A line", "0.5,0,0.4,1").directions == ("right", "left")


def test_what_is_inside_agrees_with_scikit_image():
    random = np.random.default_rng(0)
    for _ in range(20):
        zone, mask, points = random.random((7, 2)), random.random((3, 2)), random.random((40, 2))
        region = Region.parse(zone.tolist(), [mask.tolist()])
        expected = points_in_poly(points, zone) & ~points_in_poly(points, mask)
        assert [region.contains(tuple(point)) for point in points] == expected.tolist()


def test_a_rectangles_view_is_its_crop_with_no_grey_edge(cat):
    pixels = np.asarray(cat)[:300, :451]
    assert np.array_equal(Region.parse("0.333,0.5,0.9,1").view(pixels), pixels[150:, 150:406])


@pytest.mark.parametrize("region", [Region.parse(masks=["0,0,0.5,1"]), Region.parse("0.5,0,1,0,1,1,0.5,1")])
def test_the_gate_ignores_what_is_masked_or_outside_its_zone(region):
    gate = Gate(region=region)
    scenes = [scene(), scene(LEFT), scene(), scene(RIGHT), scene(RIGHT, LEFT)]
    assert [gate.passes(pixels, time) for time, pixels in enumerate(scenes)] == [1, 0, 0, 1, 0]


def test_a_large_mask_does_not_make_noise_pass_for_change():
    random, gate = np.random.default_rng(0), Gate(region=Region.parse(masks=["0,0,0.8,1"]))
    noisy = [(128 + random.normal(0, 22, (240, 320, 3))).astype(np.uint8) for _ in range(30)]
    assert sum(gate.passes(pixels, time) for time, pixels in enumerate(noisy)) == 1


def test_a_question_sees_its_zone_and_the_frame_goes_on_whole():
    frames = [Frame(scene(box), "door", number, number) for number, box in enumerate([LEFT, RIGHT])]
    passed_on = []
    with SeeingServer() as server:
        region = {"zone": "0.5,0,1,1", "masks": [[0.5, 0, 1, 0.1]]}
        query = FrameQuery(QUESTION, choices=["yes", "no"], **region, **server.node_arguments)
        query.connect(lambda answer, frame: passed_on.append(frame))
        assert [answer["data"] for answer in run_plugin(query, frames)] == ["no", "yes"]
    assert server.asked[1].shape == (240, 160, 3) and is_red(server.asked[1]).any()
    assert abs(server.asked[1][:16].astype(int) - 128).max() < 8
    assert passed_on == frames


def test_the_gates_node_takes_masks():
    frames = [Frame(pixels, "door", n, n) for n, pixels in enumerate([scene(), scene(LEFT), scene(RIGHT)])]
    assert [frame.number for frame in run_plugin(FrameGate(masks=["0,0,0.5,1"]), frames)] == [0, 2]
