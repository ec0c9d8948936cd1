"""Text in the encodings in which people save files, and on stdin."""

import sys

import pytest

from nano.cli.prompts import check_line, piped_lines
from nano.errors import InputError
from nano.files import read_json, read_text

MARKED = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]


@pytest.mark.parametrize("text", ["", "a", "Où est 🐈?\nLà.\n", "一只猫"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("mark", "encoding"), [("", "utf-8"), *(("\ufeff", name) for name in MARKED)])
def test_every_encoding_gives_the_same_text(tmp_path, text, newline, mark, encoding):
    path = tmp_path / "prompt.txt"
    path.write_bytes((mark + text.replace("\n", newline)).encode(encoding))
    assert read_text(path) == text


@pytest.mark.parametrize("encoding", MARKED)
def test_json_needs_no_byte_order_mark(tmp_path, encoding):
    path = tmp_path / "prompts.json"
    path.write_bytes('["Où est 🐈?"]'.encode(encoding))
    assert read_json(path) == ["Où est 🐈?"]


@pytest.mark.parametrize(
    "data",
    ["café au lait".encode("cp1252"), "cat".encode("utf-16")[:-1], b"\x89PNG\r\n\x1a\n\0\0", bytes(64), b"cut\0\0\0"],
    ids=["Windows-1252", "truncated UTF-16", "a picture", "zeros", "zeros at the end"],
)
def test_other_bytes_are_refused_with_the_cause(tmp_path, data):
    path = tmp_path / "prompt.txt"
    path.write_bytes(data)
    with pytest.raises(InputError, match=r"prompt\.txt is not UTF-8 text\. Save it"):
        read_text(path)


@pytest.fixture
def pipe(tmp_path, monkeypatch):
    """Returns the lines that a command reads from these bytes on stdin."""

    def lines(data):
        (tmp_path / "stdin").write_bytes(data)
        with (tmp_path / "stdin").open() as stdin:
            monkeypatch.setattr(sys, "stdin", stdin)
            return list(piped_lines())

    return lines


def test_a_piped_line_that_is_not_utf_8_spoils_no_other(pipe):
    first, bad, last = pipe("\ufeffOù?\r\n".encode() + b"caf\xe9\n" + "\ufeffLà.".encode())
    assert (check_line(first), check_line(last)) == ("Où?", "Là.")
    with pytest.raises(InputError, match="not UTF-8"):
        check_line(bad)


@pytest.mark.parametrize("text", ["Hello\n", "猫", "猫\n猫\n"])
@pytest.mark.parametrize("encoding", MARKED[1:])
def test_piped_utf_16_and_32_are_refused(pipe, text, encoding):
    with pytest.raises(InputError, match="not UTF-8"):
        check_line(pipe(f"\ufeff{text}".encode(encoding))[0])
