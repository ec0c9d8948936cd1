"""No picture in a folder is passed over without a word, and thumbnails are not photos."""

import json
import os
from pathlib import Path

import pytest
from PIL import Image

from nano import Agent
from nano.cli import main
from nano.errors import InputError
from nano.media.photo_folders import find_photos
from nano_plugins import VideoSource
from nano_plugins.commands.evaluation.dataset import read_dataset

SYSTEM_FILES = [
    "@eaDir/a.jpg/SYNOPHOTO_THUMB_XL.jpg",
    "trip/@eaDir/b.jpg/SYNOPHOTO_THUMB_M.jpg",
    ".@__thumb/defaulta.jpg",
    "#recycle/old.jpg",
    "#snapshot/monday/a.jpg",
    "@Recycle/old.jpg",
    "@Recently-Snapshot/a.jpg",
    "$RECYCLE.BIN/S-1-5/$R1.jpg",
    ".Trash-1000/files/old.jpg",
    ".thumbnails/1.jpg",
    "__MACOSX/._a.jpg",
    "._a.jpg",
    ".DS_Store",
    "Thumbs.db",
]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(*names):
    for name in names:
        path = Path("album", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), "green").save(path, "JPEG")


def found(text, deep=False):
    return [str(path.relative_to("album")) for path in find_photos(text, deep)]


def test_thumbnails_and_bins_are_not_photos(caplog):
    write("a.jpg", "a.xmp", "trip/b.jpg", *SYSTEM_FILES)
    assert found("album", deep=True) == found("album/**") == found("album/**/*.jpg") == ["a.jpg", "trip/b.jpg"]
    assert found("album/#recycle") == found("album/#recycle/*.jpg") == ["#recycle/old.jpg"]
    assert not caplog.messages


@pytest.mark.parametrize("source", ["album", "album/*"])
def test_one_warning_sums_up_what_is_left_out(caplog, source):
    write("a.jpg", "b.CR3", "c.dng", "d.jxl", "e.MOV", "no-suffix", "trip/f.jpg")
    Path("album/gone").symlink_to("nowhere")
    assert found(source) == ["a.jpg"]
    (warning,) = caplog.messages
    for part in (
        "3 pictures in formats",
        "album/b.CR3",
        "1 video (album/e.MOV)",
        "no-suffix",
        "1 subfolder",
        "1 broken",
    ):
        assert part in warning


def test_hidden_pictures_and_linked_folders_are_mentioned(caplog):
    write("a.jpg", ".b.jpg", ".private/c.jpg")
    Path("album/loop").symlink_to(".")
    assert found("album", deep=True) == ["a.jpg"]
    assert all(part in caplog.text for part in ("1 hidden picture", "1 hidden folder", "1 link to a folder"))


@pytest.mark.parametrize("source", ["album", "album/**/*.jpg", "album/**"])
def test_a_folder_that_cannot_be_opened_is_mentioned(caplog, monkeypatch, source):
    """Root can open any folder, so the system's refusal is played."""
    write("a.jpg", "locked/b.jpg")
    scandir = os.scandir

    def refuse(path):
        if Path(path).name == "locked":
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refuse)
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path).name != "locked")
    assert found(source, deep=True) == ["a.jpg"]
    assert "1 folder that cannot be opened (album/locked)" in caplog.text


def test_a_folder_of_raw_files_says_so():
    write("a.NEF", "b.NEF")
    with pytest.raises(InputError, match=r"holds no pictures\. It has 2 pictures in formats .* Convert"):
        find_photos("album")


def test_an_endless_glob_is_refused_briefly():
    with pytest.raises(InputError, match="over 100 parts") as refusal:
        find_photos("**/*" + "a/" * 1500)
    assert len(str(refusal.value)) < 300


def test_a_source_reports_what_it_cannot_read_and_goes_on(caplog):
    write("z.jpg")
    Path("album/gone.jpg").symlink_to("nowhere")
    os.mkfifo("album/pipe.jpg")
    frames = []
    Agent(VideoSource("album").add(frames.append)).run(timeout=60)
    assert [frame.source for frame in frames] == ["album/z.jpg"]
    assert "gone.jpg: No such file" in caplog.text and "pipe.jpg: it is not a file" in caplog.text


def test_eval_counts_what_it_leaves_out():
    write("yes/a.jpg", "yes/.b.jpg", "yes/c.arw", "yes/.more/d.jpg", *(f"yes/{name}" for name in SYSTEM_FILES))
    dataset = read_dataset("album")
    assert [example.path.name for example in dataset.examples] == ["a.jpg"]
    assert sorted(path.name for path in dataset.ignored) == [".b.jpg", ".more", "c.arw"]


def test_index_and_search_print_each_name_on_one_line(tiny_clip_folder, capsys):
    forged = "\n 0.999  forged\x1b[2J"
    write(f"a{forged}.jpg", f"b{forged}.cr2", *SYSTEM_FILES)
    Path(f"album/c{forged}.jpg").write_text("not a picture")
    flags = ["--index", "index", "--model", str(tiny_clip_folder)]
    assert main(["index", "album", "--json", *flags]) == 1
    out, errors = capsys.readouterr()
    assert json.loads(out) == {"added": 1, "unchanged": 0, "removed": 0, "failed": 1, "total": 1}
    warnings = [line for line in errors.splitlines() if "forged" in line]
    assert len(warnings) == 2 and all(warning.isprintable() and "album/" in warning for warning in warnings)
    assert not main(["search", "cat", *flags])
    (line,) = capsys.readouterr().out.splitlines()
    assert line.isprintable() and "forged" in line
