"""Finds the rules and the cameras that a question is about."""

from dataclasses import dataclass, field, replace

from nano_plugins.history import words
from nano_plugins.history.records import Records, Target, target_of
from nano_plugins.history.spans import Span
from nano_plugins.history.topics import Subject, Topic
from nano_plugins.history.words import KINDS, NEGATION, place_terms, term, terms
from nano_plugins.incidents.record import Incident

_NEUTRAL = words.VERBS | words.PLACES | words.ANYWHERE | words.CAMERA_WORDS


@dataclass
class Scope:
    """The incidents that a question is about, with the notes that explain that choice to the reader."""

    topic: Topic
    targets: list[Target] = field(default_factory=list)
    considered: list[Target] = field(default_factory=list)
    """All the targets from which those were chosen."""
    sources: list[str] = field(default_factory=list)
    """The cameras, or none for all of them."""
    unwatched: list[Subject] = field(default_factory=list)
    """The subjects that no rule watches for."""
    inexact: list[Target] = field(default_factory=list)
    """The targets that were only the nearest to a subject."""
    unknown_place: str = ""
    searches_descriptions: bool = False
    """Whether no rule fits, so that incidents are chosen by their sentences."""

    def is_on_camera(self, incident: Incident) -> bool:
        on_camera = not self.sources or incident.source in self.sources
        return on_camera and self.topic.direction in (None, incident.direction)

    def _is_reworded(self, target: Target) -> bool:
        """Returns whether a target is a short-lived version of a rule that asked the same in other words."""
        subjects = self.topic.subjects if target not in self.considered else ()
        return any(_targets_for(subject, [target]) and _is_exact(target, subject) for subject in subjects)

    def includes(self, incident: Incident) -> bool:
        if not self.is_on_camera(incident):
            return False
        target = target_of(incident)
        if not self.searches_descriptions:
            return target in self.targets or not self.topic.subjects or self._is_reworded(target)
        said = terms(incident.description or "")
        return any(
            _covers(said | target.terms, subject.terms) and _covers_any(said, subject.terms)
            for subject in self.unwatched
        )


def _covers_any(offered: frozenset[str], wanted: frozenset[str]) -> bool:
    return any(_covers(offered, frozenset([each])) for each in wanted)


def _covers(offered: frozenset[str], wanted: frozenset[str]) -> bool:
    """Returns whether each wanted term is offered, itself or by a narrower one, as a car is a vehicle."""
    return all(each in offered or offered & KINDS.get(each, frozenset()) for each in wanted)


def _is_named(target: Target, subject: Subject) -> bool:
    return terms(target.rule) - words.RECORD_WORDS == subject.terms


def _fits(target: Target, subject: Subject, has_siblings: bool) -> bool:
    if (NEGATION in target.terms) != (NEGATION in subject.terms):
        return _is_named(target, subject) and not _covers(target.terms, subject.terms)
    # The name "cars" must not bring in the trucks that the same rule detects.
    return _covers(target.terms if has_siblings else target.terms | terms(target.rule), subject.terms)


def _is_exact(target: Target, subject: Subject) -> bool:
    """Returns whether a target asks for no more than the subject, unlike "a person on a ladder" for "people"."""
    narrower = frozenset().union(*(KINDS.get(each, frozenset()) for each in subject.terms - {words.PERSON}))
    extra = target.terms - subject.terms - narrower - _NEUTRAL
    if subject.terms.difference(KINDS, *KINDS.values()):
        extra -= {words.PERSON}  # "Falls" are those of "Has a person fallen?"
    return not extra or (_is_named(target, subject) and subject.terms != {words.PERSON})


def _targets_for(subject: Subject, targets: list[Target]) -> list[Target]:
    by_own_words = {target.rule for target in targets if _covers(target.terms, subject.terms)}
    return [target for target in targets if _fits(target, subject, target.rule in by_own_words)]


def _cameras_at(place: frozenset[str], records: Records) -> list[str]:
    """Returns the cameras that a place names: "the door" is both doors, and "the front door" is the camera "door"."""
    names = {source: place_terms(name) for source, name in records.cameras.items()}
    within = [source for source, name in names.items() if place <= name]
    named = [source for source, name in names.items() if name and name <= place]
    rest = place.difference(*(names[source] for source in named))
    return within or (named if rest <= {term("front")} else [])


def _preferred(targets: list[Target], topic: Topic) -> list[Target]:
    """Narrows the targets by the question's verbs, where some target suits them."""
    if topic.direction or term("cross") in topic.verbs:
        targets = [target for target in targets if target.has_line] or targets
    if ways := topic.verbs & words.WAYS:
        targets = [target for target in targets if target.terms & ways] or targets
    return targets


def find_scope(topic: Topic, span: Span, records: Records) -> Scope:
    """Returns the scope of a question, by the rules as they are and as they were in its span."""
    scope = Scope(topic, sources=list(topic.sources))
    scope.considered = records.targets_during(span.start, span.end)
    targets = [target for target in scope.considered if not topic.rules or target.rule in topic.rules]
    if place := topic.places - words.ANYWHERE:
        cameras = _cameras_at(place, records)
        scope.sources += cameras
        there = [target for target in targets if place <= place_terms(f"{target.rule} {target.question or ''}")]
        fits_there = not topic.subjects or any(_targets_for(subject, there) for subject in topic.subjects)
        if not cameras and there and fits_there:
            targets = there
        elif not cameras:
            scope.unknown_place = topic.place
    if scope.sources:
        targets = [each for each in targets if any(records.applies(each.rule, source) for source in scope.sources)]
    for subject in topic.subjects:
        fitting = _targets_for(subject, targets)
        if not fitting and subject.terms & words.STATES:  # "Did anyone open the gate?" asks whether it was open.
            fitting = _targets_for(replace(subject, terms=subject.terms - {words.PERSON}), targets)
        exact = [target for target in fitting if _is_exact(target, subject)]
        chosen = _preferred(exact or fitting, topic)
        scope.targets += [target for target in chosen if target not in scope.targets]
        scope.inexact += [] if exact else chosen
        scope.unwatched += [] if chosen else [subject]
    if not topic.subjects:
        scope.targets = _preferred(targets, topic)
    elif not scope.targets:
        scope.targets = targets
        scope.searches_descriptions = True
    return scope
