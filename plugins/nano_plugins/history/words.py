"""The English words that questions about cameras are made of, and the terms by which they are compared."""

import re
from functools import lru_cache


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def normalized(text: str) -> str:
    """Returns text in lower case, with short forms spelt out, and with punctuation only inside numbers and names."""
    text = re.sub(r"['\N{RIGHT SINGLE QUOTATION MARK}]", "'", text.lower())
    text = re.sub(r"[\N{EN DASH}\N{EM DASH}]", "-", text)
    text = re.sub(r"(?<![a-z])([ap])\.m\b\.?", r"\1m", text)
    text = re.sub(r"\b(what|who|when|there|it|that|how)'?s\b", r"\1 is", text)
    text = re.sub(r"(?<=\w)(?:'s|'d|'ve|n't)\b", "", text)
    text = re.sub(r"(?<!\d)[:./]|[:./](?!\d)|[^\w:./-]|_", " ", text)
    text = re.sub(r"(?<=[a-z]{3})-(?=[a-z])", " ", text)
    return re.sub(r"\b(?:no one|nobody)\b", "anyone", " ".join(text.split()))


def _stem(word: str) -> str:
    """Strips a regular ending. The result need not be a word, only the same for each form of one."""
    word = re.sub(r"(?<=..)ie[sd]$", "y", word)
    word = re.sub(r"(?<=.[^su])s$", "", word)
    root = re.sub(r"(?<=...)(?:ing|ed|e)$", "", word)
    if root != word and re.fullmatch(r"[^aeiou]+[aeiou][^aeiouwxy]", root):
        return f"{root}e"  # A short word keeps its e, so that "came" is no "cam" and "coming" is "come".
    return re.sub(r"(?<=..)(.)\1$", r"\1", root)


_SAME_THING = """
person people someone somebody anyone anybody everyone everybody human visitor guest pedestrian folk caller who ppl
person individual
man men guy gentleman
woman women lady
child children kid
car automobile
truck lorry
bus buses
bicycle bike
motorcycle motorbike
dog puppy
cat kitten
mouse mice
parcel package packet delivery
courier postman mailman
fire flame
fall fell fallen
ring rang rung
take took taken
steal stole stolen
break broke broken
run ran
closed shut
no not without
yard backyard
drive drove driven
come came
go went gone going
see saw seen
leave left exit depart
catch caught
stand stood
"""
_SYNONYMS = {_stem(word): _stem(line.split()[0]) for line in _SAME_THING.split("\n") for word in line.split()}


@lru_cache(4096)
def term(word: str) -> str:
    """Returns what a word is compared by, which its other forms and its synonyms share."""
    return _SYNONYMS.get(_stem(word), _stem(word))


@lru_cache(256)
def terms(text: str) -> frozenset[str]:
    """Returns the terms of a text's words, apart from those that name nothing."""
    return frozenset(term(word) for word in normalized(text).split() if word not in FILLERS)


@lru_cache(256)
def place_terms(text: str) -> frozenset[str]:
    """Returns the terms of a place's name, in which "front" and "back" matter and a drive is a driveway."""
    words = re.sub(r"\bdrive\b", "driveway", normalized(text)).split()
    return frozenset(term(word) for word in words if word in SIDES or word not in FILLERS) - CAMERA_WORDS


SIDES = _words("front back outside inside")
PLACE_PREPOSITIONS = _words("at in on to into by near from through outside inside around across past onto along behind")
TIME_PREPOSITIONS = _words("after before since during until till while whilst between when")
FILLERS = PLACE_PREPOSITIONS | _words("""
    a an the any some all each every this that these those there here it its they them their he she one ones
    i me my we us our you your is are am was were be been being do does did has have had having got get can could would
    what which when how many much often long time times number count total amount of for with and or but if whether as
    up down out over off back round so far yet already just only also then again still else please exactly roughly about
    actually really even ago since last latest most recent recently first earliest longest earlier
    show list give tell summarize summarise summary recap overview report rundown numbers figures stats never
    anything something everything thing things stuff different distinct separate unique new interesting unusual notable
    suspicious strange odd important busy busiest quiet kind kinds type types sort same more fewer thanks thank
    picture image photo frame scene view visible present shown wearing carrying holding front way direction line
""")

PERSON = term("person")
NEGATION = term("no")
KINDS = {
    PERSON: terms("man woman child boy girl courier"),
    term("vehicle"): terms("car truck bus van motorcycle bicycle tractor taxi forklift scooter"),
    term("animal"): terms("dog cat bird fox deer bear raccoon squirrel rabbit mouse rat horse cow sheep coyote")
    | terms(
        "wolf boar hog pig goat chicken duck goose pigeon crow owl snake badger hedgehog skunk possum moose elk bat"
    ),
    term("pet"): terms("dog cat"),
}
"""The narrower terms that each general one includes."""
KINDS[term("traffic")] = KINDS[term("vehicle")] | {term("vehicle")}

ARRIVING = terms("come arrive visit appear approach enter cross detect spot trigger deliver")
"""Verbs that suggest a camera, whatever their subject is."""
PASSING = terms(
    "go pass walk leave stay stop drop turn pull see notice catch capture record log stand spend spent hang"
)
PASSING |= terms("showed showing drive move linger wait remain head pick lasted travel")
PASSING |= terms("lurk wander roam sit sat return pop swing swung flag register find found observe")
PASSING |= terms("collect sneak snuck creep crept prowl")
WORLDLY = terms("sell sold buy bought make made build built cost die died kill born vote win won lose lost elect")
"""Verbs of the news, which a camera does not see."""
HAPPENING = terms("happen occur miss")
VERBS = ARRIVING | PASSING | HAPPENING
WAYS = terms("enter leave")
"""The verbs that tell two rules about the same subject apart."""
STATES = terms("open closed")

CAMERA_WORDS = terms("camera cam webcam footage rule")
RECORD_WORDS = terms(
    "incident alert alarm event detection crossing visit activity motion movement sighting notification"
)
PLACES = terms("""
    door doorway doorstep gate garage garden yard driveway porch patio street road path entrance lobby hall hallway
    kitchen room office shop store warehouse dock bay shed lot pool fence window stairs basement building side rear
""")
ANYWHERE = terms("house home property place premises area zone site main")
FAMILIAR = PLACES | ANYWHERE | terms("""
    parcel delivery mail post box fire smoke leak intruder stranger burglar customer worker cyclist driver neighbour
    neighbor friend employee staff client kid baby trespasser thief tenant contractor electrician
    letter bin trash garbage rubbish pallet bottle boat drone water flood spill light lamp empty full blocked
    cleaner plumber gardener open closed fall ring knock bell doorbell take steal break run park climb loiter
    no red blue green white black yellow grey gray orange brown hat helmet vest jacket bag backpack umbrella
""").union(KINDS, *KINDS.values())  # fmt: skip
"""What people commonly watch for. A question about these is about the cameras even if no rule watches for them."""

TIME_WORDS = terms("""
    minute hour day week fortnight month year weekday weekend spring summer autumn winter christmas easter
    holiday vacation breakfast lunch dinner supper tea dawn dusk sunrise sunset dark daylight daytime early late
    shift bedtime teatime dinnertime suppertime daybreak nightfall sundown
    mornings afternoons evenings nights noon midnight o clock pm
    few several couple other half quarter than
""")
ABSENCES = terms("away asleep sleep slept bed work school shopping awake woke wake")
