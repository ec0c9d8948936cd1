import threading
from concurrent.futures import ThreadPoolExecutor, TimeoutError
from contextlib import ExitStack

import pytest

from nano import ClipModel
from nano.device import arbiter as module
from nano.device.arbiter import Arbiter, arbiter
from nano.model.encoder_model import EncoderModel


def test_other_work_waits_for_speech_but_gets_its_share():
    now = [10.0]
    turns = Arbiter(lambda: now[0])
    with ThreadPoolExecutor(1) as other:

        def wait_at(moment):
            now[0] = moment
            return other.submit(turns.seconds_to_wait).result()

        assert wait_at(10) == 0
        with turns.speech_first():
            assert turns.seconds_to_wait() == 0
            assert [wait_at(moment) for moment in (20, 22, 23.5, 24, 26)] == [3, 1, 0, 3, 1]
        assert wait_at(26) == 0


def test_no_model_works_while_speech_does(tiny, tiny_clip_folder, monkeypatch):
    monkeypatch.setattr(module, "SPEECH_SECONDS", 600)
    with ClipModel.from_pretrained(tiny_clip_folder) as clip, ThreadPoolExecutor(2) as threads:
        with arbiter.speech_first():
            reply = threads.submit(lambda: tiny.generate("the robot", max_new_tokens=3, min_new_tokens=3).wait())
            vector = threads.submit(clip.embed_text, "a door")
            with pytest.raises(TimeoutError):
                reply.result(0.3)
            assert not vector.done()
        assert len(reply.result(30).tokens) == 3
        assert vector.result(30).size


def test_speech_passes_a_caller_that_was_already_waiting_for_the_engine(monkeypatch):
    monkeypatch.setattr(module, "SPEECH_SECONDS", 600)
    model, order, has_given_way = EncoderModel(lambda: None), [], threading.Event()
    give_way = arbiter.give_way

    def work(name):
        with model._turn():
            order.append(name)

    with ThreadPoolExecutor(1) as other, ExitStack() as speech:
        with model._turn():
            monkeypatch.setattr(arbiter, "give_way", lambda: (give_way(), has_given_way.set()))
            upload = other.submit(work, "upload")
            assert has_given_way.wait(30)
            speech.enter_context(arbiter.speech_first())
        with pytest.raises(TimeoutError):
            upload.result(0.1)
        work("speech")
    assert order == ["speech", "upload"]
