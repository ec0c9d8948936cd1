"""Where a detector's boxes lie in relation to a zone and its masks."""

from collections.abc import Sequence

from nano.model.detector import Detection
from nano_vision.zones import Box, Region, crop

_MOST_MASKED = 0.5
_MASK_GRID = 200
_WHOLE_SCENE_AREA = 0.9
_CROP_MARGIN = 0.15


def with_margin(box: Box) -> Box:
    """Returns the box for a crop that shows an object with a little of its surroundings. It may exceed the frame."""
    left, top, right, bottom = box
    across = _CROP_MARGIN * (right - left)
    down = _CROP_MARGIN * (bottom - top)
    return left - across, top - down, right + across, bottom + down


def _is_masked(region: Region, box: Box) -> bool:
    if not region.masks:
        return False
    unmasked = Region(None, region.masks).coverage(_MASK_GRID, _MASK_GRID)
    return bool(1 - crop(unmasked, box).mean() > _MOST_MASKED)


def usable_detections(detections: Sequence[Detection], region: Region, threshold: float) -> list[Detection]:
    """Returns the detections without those that are mostly masked, or that are the scene around an object.

    OWL-ViT gives the whole picture some of the score of what is in it. Only as the best box is that a close-up.
    """
    least_for_close_up = max([threshold, *(each.score for each in detections)])

    def is_scene(detection: Detection) -> bool:
        left, top, right, bottom = detection.box
        return (right - left) * (bottom - top) > _WHOLE_SCENE_AREA and detection.score < least_for_close_up

    return [each for each in detections if not is_scene(each) and not _is_masked(region, each.box)]


def stands_in_zone(region: Region, box: Box, margin: float = 0.0) -> bool:
    """Returns whether the bottom centre of a box is in the zone, or within a margin of it."""
    if region.zone is None:
        return True
    left, top, right, bottom = box
    x = (left + right) / 2
    across = margin * (right - left)
    down = margin * (bottom - top)
    points = {(x, bottom), (x - across, bottom), (x + across, bottom), (x, bottom - down), (x, bottom + down)}
    return any(map(Region(region.zone).contains, points))
