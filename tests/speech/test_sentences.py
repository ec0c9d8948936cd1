import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nano.speech.sentences import LONGEST_RUN, LONGEST_SENTENCE, SentenceSplitter
from nano.speech.spoken_text import spoken_text


def split(*pieces, **options):
    splitter = SentenceSplitter(**options)
    return [sentence for piece in pieces for sentence in splitter.feed(piece)] + splitter.flush()


def said(text, **options):
    return "|".join(sentence.text for sentence in split(text, **options) if sentence.text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It is 3.5 deep. Is it? yes! no", "It is 3.5 deep.|Is it?|yes!|no"),
        ("Ask Dr. Lee, e.g. Monday. Go.", "Ask Doctor Lee, for example Monday.|Go."),
        ("Pens, etc. are here, ink, etc. Then go.", "Pens, etc. are here, ink, etc.|Then go."),
        ("J. K. Rowling is in St. Louis. No. See No. 5.", "J. K. Rowling is in Saint Louis.|No.|See number 5."),
        ('"Stop!" he said. **Done.** Wait... what?', "Stop! he said.|Done.|Wait, what?"),
        ("The answer is 42. Thanks", "The answer is 42.|Thanks"),
        ("# Plan\n\n1. Open it\n2) Shut it.\n- [x] milk\n* eggs\n---\n", "Plan|1: Open it|2: Shut it.|milk|eggs"),
        ("| Room | People |\n|:--|--:|\n| Hall | 3 |", "Room, People|Hall, 3"),
        (
            "This line was wrapped by an editor at forty\ncolumns.",
            "This line was wrapped by an editor at forty columns.",
        ),
        ("<think>Hm. No.</think>\n\nYes.", "Yes."),
        ("<|channel>thought\nHm.<channel|>Yes.", "Yes."),
        ('Wait.<tool_call>{"name": "a"}</tool_call>Done.', "Wait.|Done."),
        ("<|tool_call_start|>[look()]<|tool_call_end|>Done.<|im_end|>", "Done."),
        ('[TOOL_CALLS]look[ARGS]{"at": "a \\"}"} Done.', "Done."),
        ('So {\n  "name": "a", "parameters": {"b": "}"}} it is.', "So|it is."),
        ("Run:\n```sh\nls. Now\n```\nThen `stop`.", "Run:|Then stop."),
        ("Yes. ```never closed", "Yes."),
        ("a < b and {c} [TOOL", "a less than b and c TOOL"),
    ],
)
def test_sentences(text, expected):
    assert said(text) == expected


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("$5.50, €1, £0.01", "5 dollars and 50 cents, 1 euro, 1 penny"),
        ("$1.5 million or $20k or 30 €", "1.5 million dollars or 20 thousand dollars or 30 euros"),
        ("-$5 to $10-$20", "minus 5 dollars to 10 dollars to 20 dollars"),
        ("-5°C (23 °F) at 45%", "minus 5 degrees Celsius, 23 degrees Fahrenheit, at 45 percent"),
        ("10-15 km/h, 1 ft, 20 m²", "10 to 15 kilometers per hour, 1 foot, 20 square meters"),
        ("a 5-km run to gate 4A with 8GB", "a 5 kilometer run to gate 4A with 8 gigabytes"),
        ("3:05 pm, 09:00, 14:30, 9 a.m.", "3 oh 5 PM, 9 o'clock, 14 30, 9 AM."),
        ("2024-03-01T14:30:00Z", "March 1st, 20 24 at 14 30 UTC"),
        ("Jan. 22, 1905, or 13 May 2005", "January 22nd, 19 oh 5, or the 13th of May 2005"),
        ("in 1984, the 1990s, in 1500 ms", "in 19 84, the 19 nineties, in 1500 milliseconds"),
        ("555-123-4567, 10.0.0.1", "5 5 5, 1 2 3, 4 5 6 7, 10 dot 0 dot 0 dot 1"),
        ("1 1/2 cups, ¾, 7/10, 16:9, 640x480", "1 and one half cups, three quarters, 7 over 10, 16 to 9, 640 by 480"),
        ("5 - 3 = 2, 3 * 4 > .5, $x^2$", "5 minus 3 equals 2, 3 times 4 more than 0.5, x squared"),
        ("1,234.5 and 21st and COVID-19", "1,234.5 and 21st and COVID-19"),
        ("See [this](https://a.b/c_(d)) ![a cat](cat.png)[1].", "See this a cat."),
        ("At rtsp://me:secret@www.cam.org/live?x=1, or a@b2.com", "At cam dot org, or a at b2 dot com"),
        ("> ~~No~~ __front_door__ <b>R&amp;D</b> 👍🏽 ✅ :) ⇒", "No front door R and D"),
        ("Locked: ❌ Lit: ✅.", "Locked: no, Lit: yes."),
        ("Camera [2] failed.[3] See[^1] more", "Camera 2 failed. See more"),
        ("[ALARM]: fire", "ALARM: fire"),
        ("[1]: https://a.org/b", ""),
        ('If a<b and c>d, <a href="x">stop</a><br/>', "If a b and c d, stop"),
        ("2**8, 5-3=2, x:-5", "2 to the power of 8, 5 minus 3 equals 2, x: minus 5"),
        ("2e-03 or 1.5e6", "2 times 10 to the power of minus 3 or 1.5 times 10 to the power of 6"),
        ("10.0.0.1:80 at 12:30:05.123", "10 dot 0 dot 0 dot 1 port 80 at 12 30 and 5 seconds"),
        ("🎉 *** !!", ""),
    ],
)
def test_signs_become_words_and_stay_so(written, spoken):
    assert spoken_text(written) == spoken
    assert spoken_text(spoken) == spoken


def test_other_languages_get_no_english_words():
    text = "Am 3. Mai kostet **es** €5,50, z. B. 20 %. Gut 😀"
    assert said(text, language="de_DE") == "Am 3. Mai kostet es 5,50 €, z. B. 20 %.|Gut"
    assert (
        said("1 km a 30km/h y 5,5 °C", language="es_ES") == "1 kilómetro a 30 kilómetros por hora y 5,5 grados Celsius"
    )
    assert said("门开着。有人吗\uff1f没有", language="zh_CN") == "门开着.|有人吗?|没有"


def test_a_sentence_comes_out_with_the_next_space():
    splitter = SentenceSplitter()
    assert splitter.feed("It is 3.") == splitter.feed("5 deep.") == []
    assert [(each.text, each.start, each.end) for each in splitter.feed(" ")] == [("It is 3.5 deep.", 0, 15)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Yes, it is open. So, go, now.", "Yes,|it is open.|So, go, now."),
        ("The image shows a man with a dog.", "The image shows a man,|with a dog."),
        ("The two red boxes are on the shelf.", "The two red boxes are on the shelf."),
        ("On May 5, 2005, it rained.", "On May 5th, 2005,|it rained."),
        ("<think>Hm, so</think>No, sorry.", "No,|sorry."),
    ],
)
def test_an_early_start_is_a_clause(text, expected):
    assert said(text, early_start=True) == expected


@pytest.mark.parametrize(("unit", "most"), [("word ", LONGEST_SENTENCE + 5), ("x", LONGEST_RUN), (" ", LONGEST_RUN)])
def test_endless_text_is_cut(unit, most):
    text = unit * (3000 // len(unit))
    sentences = SentenceSplitter().feed(text)
    assert max(each.end - each.start for each in sentences) <= most
    assert len(text) - sentences[-1].end <= most


FRAGMENTS = [
    *"<think>|</think>|<tool_call>|</tool_call>|[TOOL_CALLS]|```|Dr.|e.g.|etc.|No.|3.5|1.|12:30|2024-03-05".split("|"),  # noqa: SIM905
    *(" and ", " with ", "The door", "open", "https://a.b/", "km", "😀", "。", "\0", "\ud800", "&#1;", "x" * 200),
    *' \n.,!?:{}"\\<>[]()*_`|#$%-/°A',
]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=40).map("".join), st.lists(st.integers(0, 200)), st.booleans())
def test_the_result_does_not_depend_on_the_pieces(text, cuts, early_start):
    whole = split(text, early_start=early_start)
    pieces = [text[start:end] for start, end in itertools.pairwise([0, *sorted(cuts), None])]
    assert split(*pieces, early_start=early_start) == whole
    assert [each.start for each in whole] + [len(text)] == [0] + [each.end for each in whole]
    assert not set("".join(each.text for each in whole)) & set("{}<>[]*_`|#\\\n\0\ud800😀")
