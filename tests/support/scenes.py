"""Simulated scenes whose truth is known, as a slow and faulty detector would report them."""

import random
from collections import Counter, defaultdict
from dataclasses import dataclass

from nano.model.detector import Detection
from nano_vision.counting import ObjectCounter
from nano_vision.zones import Line, Region

THRESHOLD = 0.2
LEVEL = Line((0, 0.5), (1, 0.5))


def box_at(x, y, width=0.1, height=0.2):
    """Returns the part of a box around that centre that the frame shows."""
    return tuple(min(max(edge, 0), 1) for edge in (x - width / 2, y - height / 2, x + width / 2, y + height / 2))


@dataclass(frozen=True)
class Car:
    x: float
    width: float
    length: float
    speed: float
    """In frames a second, downwards."""
    middle_time: float

    def box(self, time):
        return box_at(self.x, 0.5 + self.speed * (time - self.middle_time), self.width, self.length)


def road(rng, rate, seconds):
    """Returns three lanes of cars. Each is in view for four looks or more, and three looks behind the one ahead."""
    cars = []
    for x in (0.2, 0.5, 0.8):
        speed = rng.choice([-1, 1]) * rng.uniform(0.12, min(0.24 * rate, 0.8))
        time = rng.uniform(7, 10)
        while time < seconds - 10:
            length = rng.uniform(0.1, 0.45)
            cars.append(Car(x + rng.uniform(-0.02, 0.02), length * rng.uniform(0.4, 0.55), length, speed, time))
            time += max(0.55 / abs(speed), 3 / rate) + rng.expovariate(0.3)
    return cars


def look_times(rng, rate, seconds):
    time = 0
    while time < seconds:
        yield time
        time += rng.uniform(0.6, 1.4) / rate


def jittered(rng, box):
    sides = (box[2] - box[0], box[3] - box[1]) * 2
    moved = [edge + rng.gauss(0, 0.03 * side) * (0 < edge < 1) for edge, side in zip(box, sides, strict=True)]
    return tuple(min(max(edge, 0), 1) for edge in moved)


def faulty_look(rng, boxes, misses=0.1, ghosts=0.05):
    """Returns each detection with the key of its true box, or with None if it is a ghost.

    A fifth of the scores are below the threshold, and a fifth of the labels are wrong.
    """
    found = {}
    for key, box in boxes.items():
        if box[3] - box[1] > 0.04 and rng.random() >= misses:
            label = "a truck" if rng.random() < 0.2 else "a car"
            found[Detection(label, rng.uniform(0.15, 0.4), jittered(rng, box))] = key
    if rng.random() < ghosts:
        ghost = box_at(rng.random(), rng.random(), rng.uniform(0.05, 0.3), rng.uniform(0.05, 0.4))
        found[Detection("a car", rng.uniform(0.1, 0.3), ghost)] = None
    return found


def drive(seed, rate, seconds=60, **faults):
    """Runs a counter on a road. Returns the numbers of cars, of those counted right, and of each kind of mistake."""
    rng = random.Random(seed)
    cars = road(rng, rate, seconds)
    counter = ObjectCounter(Region(), LEVEL)
    car_of_box = {}
    tracks = defaultdict(set)
    counted = Counter()
    for time in look_times(rng, rate, seconds):
        found = faulty_look(rng, {car: car.box(time) for car in cars}, **faults)
        car_of_box |= {detection.box: car for detection, car in found.items()}
        census = counter.update(list(found), time, THRESHOLD)
        for seen in census.objects:
            if seen.seconds > 0:
                tracks[car_of_box[seen.box]].add(seen.track)
        counted.update((car_of_box[crossing.box], crossing.direction) for crossing in census.crossings)
    right = sum((car, "down" if car.speed > 0 else "up") in counted for car in cars)
    switched = sum(len(tracks[car]) > 1 for car in cars)
    return Counter(cars=len(cars), right=right, false=counted.total() - right, switched=switched)
