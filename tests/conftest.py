import fcntl
import logging
import os

import pytest
import skimage.data
from hypothesis import settings
from PIL import Image

from nano import NanoLLM, SpeechRecognizer, Voice
from nano.builder import child, process
from nano.device import board, cuda
from tests.support import checkpoints
from tests.support.compilers import compile_once
from tests.support.disks import small_disk
from tests.support.emulated_gpu import EmulatedGpu
from tests.support.speech import WHISPER
from tests.support.tools import require_nvrtc

_RUN_CHILD = process._run_child
_LAST_RESORT = logging.lastResort

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run the tests marked gpu, on this machine's own GPU")
    parser.addoption("--no-skips", action="store_true", help="fail where a missing tool would skip a test")


def pytest_configure(config):
    if config.getoption("--gpu"):
        config.option.markexpr = "gpu"
    else:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", report.longrepr[-1]
    return report


@pytest.fixture(scope="session")
def emulator(made_once, nano_home):
    require_nvrtc(12)
    return EmulatedGpu(made_once("emulator"), nano_home.parent)


@pytest.fixture
def emulated_gpu(emulator, monkeypatch):
    emulator.reset()
    monkeypatch.setattr(cuda, "LIBRARY", str(emulator.library))
    cuda.find_gpu.cache_clear()
    yield emulator
    cuda.find_gpu.cache_clear()


@pytest.fixture
def gpu(request):
    """The real one with --gpu, and otherwise the stand-in."""
    if not request.config.getoption("--gpu"):
        request.getfixturevalue("emulated_gpu")
    return cuda.find_gpu()


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Writes the files of a pretend machine, which has no others."""
    monkeypatch.setattr(board, "ROOT", tmp_path / "root")

    def write(files):
        for name, text in files.items():
            (board.ROOT / name).parent.mkdir(parents=True, exist_ok=True)
            (board.ROOT / name).write_text(text)

    return write


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Gives a folder that all of this run's processes share, so that they share its model's bundle too."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def folder(name, fill=lambda folder: None):
        with (base / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (base / name).exists():
                (base / name).mkdir()
                fill(base / name)
        return base / name

    return folder


@pytest.fixture(scope="session", autouse=True)
def nano_home(made_once):
    """Bundles are built afresh in every run, and never among the user's."""
    home = made_once("nano-home")
    os.environ["NANO_HOME"] = str(home)
    return home


@pytest.fixture(scope="session", autouse=True)
def quick_builds():
    """Builds in this process, since importing TVM is most of a tiny model's build. Commands still start a child."""
    with pytest.MonkeyPatch.context() as patch:
        compile_once(patch)
        patch.setattr(child, "_report", lambda **message: None)
        patch.setattr(process, "_run_child", lambda job, lock: child.build(job))
        yield


@pytest.fixture(autouse=True)
def plain_logs():
    """A command that ran in this process has set up logging, which would change what caplog sees."""
    logging.setLogRecordFactory(logging.LogRecord)
    logging.lastResort = _LAST_RESORT
    logging.getLogger().setLevel(logging.WARNING)
    for logger in map(logging.getLogger, ("nano", "nano_llm", "nano_plugins", "nano_vision")):
        logger.setLevel(logging.NOTSET)
        logger.handlers, logger.propagate = [], True


@pytest.fixture
def builds_in_a_child(monkeypatch):
    monkeypatch.setattr(process, "_run_child", _RUN_CHILD)


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "disk") as mounted:
        yield mounted


@pytest.fixture
def empty_home(tmp_path, monkeypatch):
    monkeypatch.setenv("NANO_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def tiny_folder(made_once):
    return made_once("tiny", checkpoints.tiny_llama)


@pytest.fixture(scope="session")
def tiny_vlm_folder(made_once):
    return made_once("tiny-vlm", checkpoints.tiny_vlm)


@pytest.fixture(scope="session")
def tiny_clip_folder(made_once):
    return made_once("tiny-clip", checkpoints.tiny_clip)


@pytest.fixture
def tiny(tiny_folder):
    with NanoLLM.from_pretrained(tiny_folder) as model:
        yield model


@pytest.fixture
def tiny_vlm(tiny_vlm_folder):
    with NanoLLM.from_pretrained(tiny_vlm_folder) as model:
        yield model


@pytest.fixture(scope="session")
def smollm():
    with NanoLLM.from_pretrained(checkpoints.SMOLLM) as model:
        yield model


@pytest.fixture(scope="session")
def smolvlm():
    with NanoLLM.from_pretrained(checkpoints.SMOLVLM) as model:
        yield model


@pytest.fixture(scope="module")
def recognizer():
    with SpeechRecognizer.from_pretrained(WHISPER) as loaded:
        yield loaded


@pytest.fixture(scope="module")
def voice():
    with Voice.from_pretrained() as loaded:
        yield loaded


@pytest.fixture(scope="session")
def cat():
    return Image.fromarray(skimage.data.chelsea())


@pytest.fixture(scope="session")
def cat_file(cat, tmp_path_factory):
    path = tmp_path_factory.mktemp("pictures") / "cat.JPG"
    cat.save(path, quality=95)
    return path
