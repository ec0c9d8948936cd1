"""Pictures are keyed by their input, and are decoded and encoded only when their rows are not cached."""

import gc
import io
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from nano import ChatHistory, NanoError, NanoLLM
from nano.cache.media import MediaIndex
from nano.chat.asker import Asker
from nano.decoding.options import Options
from nano.media import decoding, pictures
from nano.server.openai.messages import MessageBody, read_messages
from tests.scheduler.test_preemption import assert_no_page_is_held, exactly, together
from tests.scheduler.test_scheduler import Gate
from tests.support.openai_requests import data_url, picture

SCORED = {"logprobs": 1, **exactly(3)}


def noise(seed, size=(48, 64)):
    return np.random.default_rng(seed).integers(0, 256, (*size, 3), np.uint8)


def png(seed):
    Image.fromarray(noise(seed)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def chat_about(model, *images, system_prompt=None):
    history = ChatHistory(model, system_prompt=system_prompt)
    for image in images:
        history.append("user", image=image)
    history.append("user", text="What?")
    return history


def count_calls(monkeypatch, owner, name):
    """Returns a list that gets the name of the calling thread at each call."""
    function, calls = getattr(owner, name), []
    monkeypatch.setattr(owner, name, lambda *given: calls.append(threading.current_thread().name) or function(*given))
    return calls


def shrink_media_store(model, rows):
    model.backend.scheduler.encoder.stored = MediaIndex(rows)


def test_a_prompts_length_needs_no_tower_and_a_reply_reads_no_rows_back(tiny_vlm, cat, monkeypatch):
    engine = tiny_vlm.backend.scheduler.engine
    encoded = count_calls(monkeypatch, engine, "encode_tile")
    read_back = [count_calls(monkeypatch, engine, name) for name in ("read_tile", "read_media", "read_hidden_state")]
    history = chat_about(tiny_vlm, cat)
    length = history.num_tokens
    assert not encoded
    stats = history.generate(**SCORED).wait().stats
    assert (stats.input_tokens, len(encoded), read_back) == (length, 1, [[], [], []])


def test_a_turn_renders_its_prompt_once(tiny_vlm, cat, monkeypatch):
    history = chat_about(tiny_vlm, cat)
    renders = count_calls(monkeypatch, tiny_vlm.backend, "render")
    history.generate(**SCORED).wait()
    assert len(renders) == 1


def test_resent_pictures_are_neither_decoded_nor_encoded_while_their_rows_are_cached(tiny_vlm, monkeypatch):
    """The store holds one picture here, so only the KV cache can spare the work."""
    shrink_media_store(tiny_vlm, tiny_vlm.backend.picture_tokens)
    files = [png(seed) for seed in range(1000, 1006)]
    expected = chat_about(tiny_vlm, *files).generate(**SCORED).wait().scores
    for seed in range(4):
        chat_about(tiny_vlm, noise(seed)).generate(**SCORED).wait()
    decoded = count_calls(monkeypatch, decoding.Decoder, "decode")
    encoded = count_calls(monkeypatch, tiny_vlm.backend.scheduler.engine, "encode_tile")
    assert chat_about(tiny_vlm, *files).generate(**SCORED).wait().scores == expected
    assert (decoded, encoded) == ([], [])

    tiny_vlm.backend.cache_control.provider.clear()
    assert chat_about(tiny_vlm, *files).generate(**SCORED).wait().scores == expected
    assert (decoded, encoded) == (["nano-preprocess"] * 6, ["nano-scheduler"] * 6)


def test_the_api_does_not_decode_or_encode_resent_pictures(tiny_vlm, monkeypatch):
    backend, template = tiny_vlm.backend, tiny_vlm.backend.template(None)
    first = MessageBody(role="user", content=[picture(data_url(Image.fromarray(noise(seed)))) for seed in (2000, 2001)])

    def ask(*messages):
        parts = read_messages(backend, template, list(messages), [], threading.Event())
        return Asker(tiny_vlm, template).ask(parts, Options.parse(SCORED)).wait()

    ask(first)
    decoded = count_calls(monkeypatch, decoding.Decoder, "decode")
    encoded = count_calls(monkeypatch, backend.scheduler.engine, "encode_tile")
    reply = ask(first, MessageBody(role="assistant", content="A cat."), MessageBody(role="user", content="Why?"))
    assert (decoded, encoded) == ([], []) and reply.stats.cached_tokens > 2 * backend.picture_tokens


def test_a_picture_after_other_text_comes_from_the_media_store(tiny_vlm, tiny_vlm_folder, cat, monkeypatch):
    encoded = count_calls(monkeypatch, tiny_vlm.backend.scheduler.engine, "encode_tile")
    chat_about(tiny_vlm, cat, system_prompt="the door").generate(**SCORED).wait()
    found = chat_about(tiny_vlm, cat, system_prompt="a robot").generate(**SCORED).wait()
    with NanoLLM(tiny_vlm_folder) as fresh:
        assert found.scores == chat_about(fresh, cat, system_prompt="a robot").generate(**SCORED).wait().scores
    assert len(encoded) == 1


def test_other_preprocessing_gives_other_keys(tiny_vlm_folder, cat):
    keys = []
    for options in ({}, {"vision_scaling": "crop"}, {"image_detail": "high"}):
        with NanoLLM(tiny_vlm_folder, **options) as model:
            keys.append({key for key in chat_about(model, cat).rows().keys if key < 0})
    assert len(set.union(*keys)) == sum(map(len, keys)) > 0


@pytest.mark.parametrize("tiles_in_store", [1, 3])
def test_many_pictures_at_once_share_a_small_store(tiny_vlm_folder, tiles_in_store):
    """The expected scores come from embeddings that the caller passes in, which never touch the store."""
    seeds = [(1, 2, 3), (4,), (3, 1), (5, 5, 6), (4, 7), (8,), (2, 9)]
    with NanoLLM(tiny_vlm_folder) as model, NanoLLM(tiny_vlm_folder) as reference:
        shrink_media_store(model, tiles_in_store * model.backend.picture_tokens)
        with together(model):
            replies = [chat_about(model, *map(noise, each)).generate(**SCORED) for each in seeds]
        for each, reply in zip(seeds, replies, strict=True):
            embeddings, _ = chat_about(reference, *map(noise, each)).embed_chat()
            assert reply.wait(60).scores == reference.generate(embeddings, **SCORED).wait().scores


def test_embeddings_that_come_back_match_the_cached_picture(tiny_vlm, cat):
    embeddings, _ = chat_about(tiny_vlm, cat).embed_chat()
    chat_about(tiny_vlm, cat).generate(**SCORED).wait()
    assert tiny_vlm.generate(np.array(embeddings), **SCORED).wait().stats.input_tokens == 1


@pytest.fixture
def slow_picture(tiny_vlm, monkeypatch):
    """Gives a reply whose picture is being decoded until the test is over."""
    gate, tiling = Gate(), type(tiny_vlm.backend.pictures.tiling)
    views = tiling.views
    monkeypatch.setattr(tiling, "views", lambda *given: gate("") or views(*given))
    reply = chat_about(tiny_vlm, noise(1)).generate(**SCORED)
    assert gate.reached.wait(30)
    yield reply
    gate.open.set()


def test_a_reply_can_be_stopped_while_its_picture_is_decoded(tiny_vlm, slow_picture):
    assert tiny_vlm.generate("the cat", **exactly(3)).wait(10).tokens
    while tiny_vlm.backend.scheduler.stalled_for:
        time.sleep(0.001)
    slow_picture.stop()
    assert slow_picture.wait(10).finish_reason == "cancelled"
    assert_no_page_is_held(tiny_vlm)


def test_a_model_can_be_closed_while_a_picture_is_decoded(tiny_vlm, slow_picture):
    waiting = chat_about(tiny_vlm, noise(2)).generate(**SCORED)
    tiny_vlm.close()
    for reply in (slow_picture, waiting):
        with pytest.raises(NanoError, match="closed"):
            reply.wait(10)
    assert tiny_vlm.backend.jobs == (0, 0)


def test_a_thread_that_cannot_start_ends_only_the_reply_that_needed_it(tiny_vlm, monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("can't start new thread")

    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="new thread"):
        patch.setattr(threading.Thread, "start", refuse)
        chat_about(tiny_vlm, noise(1)).generate(**SCORED).wait(10)
    assert chat_about(tiny_vlm, noise(1)).generate(**SCORED).wait(10).tokens


def test_calls_that_keep_coming_do_not_starve_a_picture(tiny_vlm):
    """Threads that call `embed_image` in a loop make such calls."""
    scheduler = tiny_vlm.backend.scheduler
    over = threading.Event()

    def keep_calling():
        while not over.is_set():
            scheduler.call(lambda: time.sleep(0.005))

    with ThreadPoolExecutor(4) as threads:
        callers = [threads.submit(keep_calling) for _ in range(4)]
        has_ended = chat_about(tiny_vlm, noise(1)).generate(**SCORED).join(10)
        over.set()
    assert has_ended and not any(caller.exception() for caller in callers)


def test_the_wait_for_a_tile_that_another_reply_encodes_is_not_prefill_time(tiny_vlm, monkeypatch):
    engine = tiny_vlm.backend.scheduler.engine
    encode_tile = engine.encode_tile
    monkeypatch.setattr(engine, "encode_tile", lambda pixels: time.sleep(0.2) or encode_tile(pixels))
    chats = [chat_about(tiny_vlm, noise(1), system_prompt=text) for text in ("the door", "a robot")]
    for chat in chats:  # With their beginnings cached, neither waits for the other to compute a prefix.
        tiny_vlm.generate(list(takewhile(lambda key: key >= 0, chat.rows().keys)), max_new_tokens=1).wait()
    with together(tiny_vlm):
        replies = [chat.generate(**SCORED) for chat in chats]
    assert min(reply.wait(10).stats.embed_time for reply in replies) >= 0.2


@pytest.mark.parametrize("options", [{}, {"choices": ["yes", "no"]}, {"search": "best_of", "max_new_tokens": 3}])
def test_a_picture_is_freed_with_its_chat_and_its_reply(tiny_vlm, options):
    """The collector of cycles may not run for a long time, while each frame takes megabytes."""
    history = chat_about(tiny_vlm, noise(1))
    picture = weakref.ref(history[0].value)
    gc.disable()
    try:
        history.generate(**options or SCORED).wait()
        history.reset()
        history.append("user", text="What?")
        history.generate(**SCORED).wait()
        assert picture() is None
    finally:
        gc.enable()


@given(st.lists(st.tuples(st.integers(0, 7), st.sets(st.integers(0, 7), max_size=3)), max_size=40))
def test_the_store_never_shares_a_slot_or_drops_a_tile_in_use(requests):
    cache = MediaIndex(12)
    tiles = [range(-100 * (number + 1), -100 * (number + 1) + number + 1) for number in range(8)]
    for number, used in requests:
        tile, in_use = tiles[number], {tiles[each] for each in used if tiles[each] in cache}
        if tile in cache:
            cache.touch(tile)
            continue
        assert cache.has_room(tile, in_use) == (len(tile) + sum(map(len, in_use)) <= 12)
        if cache.has_room(tile, in_use):
            kept = {key: cache.slots[key] for each in in_use for key in each}
            assert cache.add(tile, in_use) == [cache.slots[key] for key in tile]
            assert kept.items() <= cache.slots.items()
        assert set(cache.slots) == {key for each in tiles if each in cache for key in each}
        assert len(set(cache.slots.values())) == len(cache.slots) and set(cache.slots.values()) <= set(range(12))


def test_a_kept_response_keeps_a_frames_tile_and_not_the_frame(tiny_vlm):
    frame = pictures.Picture(noise(1, (1080, 1920)))
    alive = weakref.ref(frame)
    replies = [chat_about(tiny_vlm, frame).generate(**SCORED).wait() for _ in range(3)]
    del frame
    gc.collect()
    assert alive() is None
    expected = tiny_vlm.generate([20], kv_cache=replies[0].kv_cache, **SCORED).wait().scores
    tiny_vlm.backend.cache_control.provider.clear()
    shrink_media_store(tiny_vlm, tiny_vlm.backend.picture_tokens)
    again = tiny_vlm.generate([20], kv_cache=replies[2].kv_cache, **SCORED).wait()
    assert (again.scores, again.stats.cached_tokens) == (expected, 0)
