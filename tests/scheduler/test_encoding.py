"""Pictures are keyed by their input, and are decoded and encoded only when their rows are not cached."""

import io
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from nano import ChatHistory, NanoLLM
from nano.cache.media import MediaCache
from nano.chat.asker import Asker
from nano.decoding.options import Options
from nano.media import pictures
from nano.server.openai.messages import Message, read_messages
from tests.scheduler.test_preemption import exactly, together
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
    encoder = model.backend.scheduler.encoder
    encoder._cache = MediaCache(rows)
    encoder.slots = encoder._cache.slots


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
    decoded = count_calls(monkeypatch, pictures, "from_file")
    encoded = count_calls(monkeypatch, tiny_vlm.backend.scheduler.engine, "encode_tile")
    assert chat_about(tiny_vlm, *files).generate(**SCORED).wait().scores == expected
    assert (decoded, encoded) == ([], [])

    tiny_vlm.backend.cache_control.provider.clear()
    assert chat_about(tiny_vlm, *files).generate(**SCORED).wait().scores == expected
    assert (decoded, encoded) == (["nano-preprocess"] * 6, ["nano-scheduler"] * 6)


def test_the_api_does_not_decode_or_encode_resent_pictures(tiny_vlm, monkeypatch):
    backend, template = tiny_vlm.backend, tiny_vlm.backend.template(None)
    first = Message(role="user", content=[picture(data_url(Image.fromarray(noise(seed)))) for seed in (2000, 2001)])

    def ask(*messages):
        parts = read_messages(backend, template, list(messages), [], threading.Event())
        return Asker(tiny_vlm, template).ask(parts, Options.parse(SCORED)).wait()

    ask(first)
    decoded = count_calls(monkeypatch, pictures, "from_file")
    encoded = count_calls(monkeypatch, backend.scheduler.engine, "encode_tile")
    reply = ask(first, Message(role="assistant", content="A cat."), Message(role="user", content="Why?"))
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


@given(st.lists(st.tuples(st.integers(0, 7), st.sets(st.integers(0, 7), max_size=3)), max_size=40))
def test_the_store_never_shares_a_slot_or_drops_a_tile_in_use(requests):
    cache = MediaCache(12)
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
