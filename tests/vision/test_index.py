import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from nano import ClipModel, NanoError
from nano.cli import main
from nano.device import plan
from nano_vision.catalog import Catalog
from nano_vision.frame import Frame
from nano_vision.index import ImageIndex
from tests.support import checkpoints
from tests.support.appliance import eventually
from tests.support.commands import error_of, python
from tests.support.video import write_video


def noise(seed):
    """Coarse, so that shrinking leaves it unlike any other."""
    cells = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)
    return Image.fromarray(cells).resize((64, 64), Image.Resampling.NEAREST)


@pytest.fixture(scope="module")
def clip(tiny_clip_folder):
    with ClipModel(tiny_clip_folder, threads=1) as model:
        yield model


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos" / "deep").mkdir(parents=True)
    for seed, name in enumerate(["a.png", "B.PNG", "deep/c.png", os.fsdecode(b"\xff\n.png")]):
        noise(seed).save(tmp_path / "photos" / name)
    return tmp_path / "photos"


def test_only_what_changed_is_embedded_again(clip, photos, tmp_path):
    with ImageIndex(tmp_path / "index", clip) as index:
        assert index.add(photos) == {"added": 4, "unchanged": 0, "removed": 0, "failed": 0}
        assert index.search(image=noise(3))[0]["path"] == str(photos / os.fsdecode(b"\xff\n.png"))
        noise(7).save(photos / "a.png")
        (photos / "B.PNG").unlink()
        (photos / "broken.jpg").write_text("not a picture")
        with ImageIndex(tmp_path / "index", clip) as other:
            assert other.add(photos) == {"added": 1, "unchanged": 2, "removed": 1, "failed": 1}
        results = index.search(image=noise(7))
    assert len(results) == 3 and results[0] == {"path": str(photos / "a.png"), "score": pytest.approx(1, abs=1e-3)}


def test_search_ranks_as_float64_does(tmp_path):
    random = np.random.default_rng(0)
    vectors = random.normal(size=(9000, 96)) + 2 * random.normal(size=96)  # bunched, as real ones are
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float16).astype(np.float64)
    with closing(Catalog(tmp_path, create=True)) as catalog:
        catalog.put_photos((str(number), "", vector) for number, vector in enumerate(vectors))
        catalog.search(vectors[0], 1)
        catalog.drop_photos(map(str, range(0, 9000, 3)))
        for query in vectors[:20]:
            expected = [number for number in np.argsort(-vectors @ query) if number % 3][:10]
            assert [int(found["path"]) for found in catalog.search(query, 10)] == expected


def test_frames_keep_within_their_quota(clip, tmp_path):
    random = np.random.default_rng(0)
    with ImageIndex(tmp_path, clip) as index:
        for number in range(30):
            index.add_frame(Frame(random.integers(0, 256, (240, 320, 3), np.uint8), "door", number, number, 0), "1MB")
        found = index.search("anything", count=100)
    files = list((tmp_path / "frames").iterdir())
    assert {each["path"] for each in found} == set(map(str, files))
    assert sorted(each["time"] for each in found) == list(range(30 - len(files), 30))
    assert 0.8e6 < sum(path.stat().st_size for path in files) <= 1e6


def test_an_index_refuses_another_model_and_a_newer_format(clip, tmp_path):
    ImageIndex(tmp_path / "index", clip).close()
    with pytest.raises(NanoError, match=r"was made with .*tiny-clip"):
        ImageIndex(tmp_path / "index", str(checkpoints.tiny_clip(tmp_path / "other", seed=1)))
    with closing(sqlite3.connect(tmp_path / "index" / "index.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(NanoError, match="Upgrade nano"):
        ImageIndex(tmp_path / "index", clip)
    (tmp_path / "index" / "index.sqlite").write_text("damaged" * 100)
    with pytest.raises(NanoError, match="not a database"):
        ImageIndex(tmp_path / "index", clip)
    assert "nano-edge index" in error_of(python("-m", "nano", "search", "cat", "--index", tmp_path / "none"))


def test_indexing_survives_kill_9_and_goes_on(clip, tiny_clip_folder, photos, tmp_path):
    for number in range(400):
        shutil.copy(photos / "a.png", photos / f"{number}.png")
    arguments = ["-m", "nano", "index", photos, "--index", tmp_path / "index", "--model", tiny_clip_folder, "--json"]
    with ImageIndex(tmp_path / "index", clip) as index:
        with subprocess.Popen([sys.executable, *arguments], stderr=subprocess.PIPE) as process:
            eventually(lambda: len(index) > 10)
            process.kill()
        survivors = len(index)
    assert survivors < 404
    summary = json.loads(python(*arguments).stdout)
    assert summary == {"added": 404 - survivors, "unchanged": survivors, "removed": 0, "failed": 0, "total": 404}
    result = python("-m", "nano", "search", photos / "B.PNG", "--index", tmp_path / "index", "--json", "-n", 2)
    assert json.loads(result.stdout)[0]["path"] == str(photos / "B.PNG")


def test_any_number_of_videos_fit_since_they_take_turns(tiny_clip_folder, tmp_path, monkeypatch, capsys):
    videos = [write_video(tmp_path / f"{number}.mkv", [Image.new("RGB", (64, 48))]) for number in range(30)]

    def claimed():
        return sum(share.size for share in plan.committed_shares())

    limit = claimed() + 40_000_000
    monkeypatch.setattr(plan, "headroom", lambda *_: (limit - claimed(), "the limit"))
    flags = ["--index", str(tmp_path / "index"), "--model", str(tiny_clip_folder), "--json"]
    assert main(["index", *map(str, videos), *flags]) == 0
    assert json.loads(capsys.readouterr().out)["added"] == 30
