import pickle

import pytest

from nano.arguments import check_integer
from nano.errors import InputError, choose


@pytest.mark.parametrize("value", ["x" * 5_000_000, "two words " * 500_000, list(range(500_000))], ids=len)
def test_a_message_that_quotes_a_huge_value_is_short_and_keeps_its_cause_and_fix(value):
    with pytest.raises(InputError, match=r"^size must be a whole number") as integer:
        check_integer("size", value, 0)
    with pytest.raises(InputError, match=r"^Unknown colour .* Choose from: blue, red\.$") as choice:
        choose("colour", value, ["red", "blue"])
    assert len(str(integer.value)) < 800 and len(str(choice.value)) < 800


def test_an_ordinary_message_is_left_as_it_is():
    message = "\n".join(f"  line {number}: cannot read /{'folder/' * 20}photo.jpg" for number in range(20))
    assert str(pickle.loads(pickle.dumps(InputError(message)))) == message
