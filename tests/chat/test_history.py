import json

import numpy as np
import pytest
from PIL import Image

from nano import ChatHistory, ChatMessage, NanoError, NanoLLM

SHORT = {"streaming": False, "max_new_tokens": 12}


def ask(history, question, **options):
    history.append("user", question)
    return history.generate(**SHORT | options)


def cold_reply(history, **options):
    """The reply to the same messages, with nothing in any cache."""
    with NanoLLM(history.model.model_path) as model:
        fresh = ChatHistory(model)
        for entry in history.to_list():
            fresh.append(entry)
        return fresh.generate(**SHORT | options)


def texts(history):
    return [message.content for message in history]


def filled(model, count=6):
    history = ChatHistory(model, system_prompt="0")
    for number in range(1, count + 1):
        history.append("user" if number % 2 else "bot", str(number))
    return history


@pytest.fixture
def encodings(tiny_vlm, monkeypatch):
    """Grows by one each time the vision tower runs."""
    engine, calls = tiny_vlm.backend.scheduler.engine, []
    encode = engine.encode_tile
    monkeypatch.setattr(engine, "encode_tile", lambda pixels: calls.append(1) or encode(pixels))
    return calls


def test_a_turn_computes_only_its_new_tokens(smollm):
    history = ChatHistory(smollm)
    assert "Paris" in ask(history, "What is the capital of France?")
    before = len(history.kv_cache)
    history.append("user", "What is the capital of Italy?")
    expected, total = cold_reply(history), history.num_tokens
    assert "Rome" in expected and history.generate(**SHORT) == expected
    assert (smollm.stats.cached_tokens, smollm.stats.input_tokens) == (before - 1, total - before + 1)


@pytest.mark.parametrize("style", ["stream", "text", "text and cache", "forgets the cache", "copies", "no cache"])
def test_nanollms_loops_give_the_same_chat(smollm, style):
    expected, history = ChatHistory(smollm), ChatHistory(smollm)
    for turn, question in enumerate(["My name is Ada.", "Name a colour.", "What is my name?"]):
        history.append(role="user", msg=question, use_cache=True)
        history.embed_chat()
        embedding, position = history.embed_chat(use_cache=style != "no cache")
        assert position + embedding.shape[1] == history.num_tokens
        assert (position > 0) == (turn > 0 and style not in ("text", "no cache"))
        options = {"kv_cache": history.kv_cache, "cache_position": position} if style != "forgets the cache" else {}
        inputs = np.array(embedding) if style == "copies" else embedding
        reply = smollm.generate(inputs, stop_tokens=history.template.stop, max_new_tokens=12, **options)
        if style.startswith("text"):
            history.append("bot", text=reply.wait().text, tokens=np.array(reply.tokens))
            history.kv_cache = reply.kv_cache if style == "text and cache" else None
        else:
            history.append("bot", reply)
        assert "".join(reply) == ask(expected, question)
        assert turn == 0 or reply.stats.input_tokens < 20
    assert history.to_list() == expected.to_list()


def test_a_reply_is_recorded_as_it_streams(smollm):
    history = ChatHistory(smollm)
    history.append("user", "Count to a hundred.")
    response = history.generate(max_new_tokens=900, min_new_tokens=900)
    start = next(response)
    assert history[-1].role == "bot" and history[-1].content.startswith(start)
    response.stop()
    history.append("bot", response)
    response.wait()
    assert texts(history) == ["Count to a hundred.", response.text]


def test_a_failed_reply_leaves_the_question(tiny):
    history = filled(tiny, 1)
    with pytest.raises(ZeroDivisionError):
        history.generate(functions=[lambda text: 1 / 0], min_new_tokens=9, **SHORT)
    assert texts(history) == ["0", "1"]
    assert history.generate(**SHORT) == history[-1].content


def test_after_a_deletion_answers_equal_a_fresh_historys(smollm):
    history = ChatHistory(smollm, system_prompt="Be brief.")
    ask(history, "My name is Ada.")
    ask(history, "What is the capital of Norway?")
    history.remove(1, 3)
    assert len(history.kv_cache) < history[2].start_token
    history.append("user", "What is my name?")
    expected = cold_reply(history)
    assert history.generate(**SHORT) == expected and "Ada" not in expected


@pytest.mark.parametrize(
    ("edit", "left"),
    [
        (lambda h: h.pop(0), "0123456"),
        (lambda h: h.pop(2), "01234"),
        (lambda h: h.remove(-1), "012345"),
        (lambda h: h.remove(1, 3), "03456"),
        (lambda h: h.remove(-2, 0), "01234"),
        (lambda h: h.remove(3, -1), "0126"),
        (lambda h: h.__delitem__(slice(0)), "0123456"),
        (lambda h: h.__delitem__(h[2]), "013456"),
        (lambda h: h.reset(), "0"),
        (lambda h: h.reset(False), ""),
        (lambda h: h.reset("s"), "s"),
        (lambda h: h.reset(wrap_tokens=1), "056"),
        (lambda h: h.add_system_prompt("s"), "s123456"),
        (lambda h: setattr(h, "system_prompt", "s"), "s"),
        (lambda h: setattr(h, "system_prompt", "0"), "0123456"),
    ],
)
def test_edits(tiny, edit, left):
    history = filled(tiny)
    edit(history)
    assert "".join(texts(history)) == left


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda h: h.pop(8), "Cannot pop"),
        (lambda h: h.remove(7), "Cannot remove"),
        (lambda h: h.append("usr", "a"), "Did you mean 'user'"),
        (lambda h: h.append("user"), "needs text"),
        (lambda h: h.append("user", 5), "text or a picture"),
        (lambda h: h.append("user", audio="a.wav"), "no 'audio'"),
        (lambda h: h.append("user", "missing.png"), "No such file"),
        (lambda h: h.append("user", np.zeros((8, 8, 3), np.uint8)), "cannot see pictures"),
        (lambda h: h.generate(), "nothing to reply to"),
    ],
)
def test_mistakes_change_nothing(tiny, mistake, message):
    history = filled(tiny)
    with pytest.raises(NanoError, match=message):
        mistake(history)
    assert "".join(texts(history)) == "0123456"


def test_messages(tiny):
    history = filled(tiny, 2)
    message = history.append(msg=ChatMessage("user", text="<b>cat.jpg"))
    assert (message.index, message.prev, message.next, message.type) == (3, history[2], None, "text")
    assert history.turn("bot") and history.to_list(html=True)[-1] == {"role": "user", "text": "&lt;b&gt;cat.jpg"}
    assert sum(each.num_tokens for each in history) == history.num_tokens
    np.testing.assert_array_equal(np.concatenate([each.embed() for each in history], 1), history.embed_chat()[0])
    assert not message.cached
    history.generate(**SHORT)
    assert message.cached


def test_an_embedding_can_be_a_message(tiny):
    spelt, embedded = filled(tiny, 0), filled(tiny, 0)
    spelt.append("user", "the cat")
    embedded.append("user", embedding=tiny.embed_text("the cat"))
    assert embedded.rows() == spelt.rows()


def test_old_turns_go_when_the_context_fills(smollm):
    with NanoLLM(smollm.model_path, max_context_len=160) as model:
        history, refills = ChatHistory(model, system_prompt="Be brief."), 0
        for number in range(20):
            before = len(history)
            assert ask(history, f"What comes after {number}?")
            refills += len(history) < before + 2
            assert [message.role for message in history[:2]] == ["system", "user"]
        assert 2 <= refills <= 7 and history[0].content == "Be brief."

        history.append("user", "word " * 200)
        before = texts(history)
        with pytest.raises(NanoError, match="context has room for 159"):
            history.generate()
        assert texts(history) == before


def test_embed_chat_wraps_too(tiny):
    history = filled(tiny, 41)
    embedding, position = history.embed_chat(max_tokens=200, wrap_tokens=100)
    assert position == 0 and 60 < embedding.shape[1] <= 100
    assert (history[0].content, history[1].role, history[-1].content) == ("0", "user", "41")


def test_a_picture_is_encoded_once(tiny_vlm, cat, encodings):
    history = ChatHistory(tiny_vlm)
    history.append("user", cat)
    for question in ("What?", "Where?", "Why?"):
        ask(history, question)
    history.reset()
    history.append("user", np.asarray(cat))
    ask(history, "Who?")
    assert len(encodings) == 1 and tiny_vlm.stats.cached_tokens > 25


def test_a_picture_overwritten_in_place_is_a_new_picture(tiny_vlm, cat, tmp_path, encodings):
    frame, path, history = np.array(cat), tmp_path / "frame.png", ChatHistory(tiny_vlm)
    for source in (frame, path):
        for _ in range(2):
            frame[:] = np.roll(frame, 90, axis=1)
            Image.fromarray(frame).save(path)
            history.reset()
            history.append("user", image=source, text="What?")
            expected = frame.copy()
            frame[:50] = 255 - frame[:50]
            np.testing.assert_array_equal(history[0].content, expected)
            expected_reply = cold_reply(history)
            assert history.generate(**SHORT) == expected_reply
    assert len(encodings) == 4


def test_follow_up_questions_on_a_real_picture_reuse_the_reply(smolvlm, cat_file):
    history = ChatHistory(smolvlm)
    history.append("user", str(cat_file))
    answer = ask(history, "What animal is this?", max_new_tokens=30)
    assert "cat" in answer.lower() and answer == answer.lstrip()
    before = len(history.kv_cache)
    ask(history, "What colour is it?")
    assert smolvlm.stats.cached_tokens == before - 1


def test_a_saved_chat_goes_on_as_the_original_does(tiny_vlm, cat, cat_file, tmp_path):
    history, loaded = ChatHistory(tiny_vlm, system_prompt="Sé breve\r\n猫"), ChatHistory(tiny_vlm)
    history.append("user", cat_file)
    history.append("user", np.asarray(cat)[::-1])
    history.append("user", embedding=np.random.default_rng(0).standard_normal((1, 2, 64)))
    ask(history, "Which?")
    history.save(tmp_path / "chat.json")
    history.save(tmp_path / "chat.json")
    loaded.load(tmp_path / "chat.json")
    assert loaded.rows().keys == history.rows().keys and loaded.system_prompt == history.system_prompt
    assert ask(loaded, "Why?") == ask(history, "Why?")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format": "nano-chat", "vers', "not valid JSON"),
        ([], "not a saved chat"),
        ({"version": 99}, "Upgrade nano"),
        ({"messages": [{"role": "user", "text": "a"}, {"text": "b"}]}, "Message 2"),
        ({"messages": [{"role": "user", "image": "/etc/cat.png"}]}, "Message 1"),
    ],
)
def test_a_damaged_chat_changes_nothing(tiny, tmp_path, content, message):
    content = {"format": "nano-chat", "version": 1} | content if isinstance(content, dict) else content
    (tmp_path / "chat.json").write_text(content if isinstance(content, str) else json.dumps(content))
    history = filled(tiny)
    with pytest.raises(NanoError, match=message):
        history.load(tmp_path / "chat.json")
    assert len(history) == 7


def test_saving_does_not_replace_other_files(tiny, tmp_path):
    (tmp_path / "notes.txt").write_text("precious")
    with pytest.raises(NanoError, match="not a saved chat"):
        filled(tiny).save(tmp_path / "notes.txt")
    with pytest.raises(NanoError, match="Cannot write"):
        filled(tiny).save(tmp_path / "no" / "chat.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


def test_a_turn_that_was_too_long_does_not_sink_the_next(tiny):
    history = filled(tiny, 2)
    history.append("user", "word " * 600)
    with pytest.raises(NanoError, match="context has room"):
        history.generate()
    ask(history, "3")
    assert texts(history)[:4] == list("0123")


def test_a_refused_request_drops_no_turns(tiny):
    history = filled(tiny, 81)
    with pytest.raises(NanoError, match="not a token"):
        history.generate(stop_tokens=[999], max_new_tokens=300)
    assert len(history) == 82
    history.generate(max_new_tokens=300).stop()
    assert len(history) < 82


def test_a_continued_reply_is_recorded(tiny):
    history = filled(tiny, 1)
    history.generate(**SHORT)
    more = tiny.generate(" and", kv_cache=history.kv_cache, min_new_tokens=9).wait()
    assert history.append("bot", more).content == more.text and len(history) == 4


@pytest.mark.parametrize("drop", [ChatHistory.reset, ChatHistory.pop])
def test_dropping_a_reply_stops_it(smollm, drop):
    history = filled(smollm, 1)
    response = history.generate(max_new_tokens=2000, min_new_tokens=2000)
    drop(history)
    assert response.wait().finish_reason == "cancelled"


def test_old_frames_leave_memory_and_come_back_whole(tiny_vlm, cat):
    history, frames = ChatHistory(tiny_vlm), [np.roll(cat, shift, 0) for shift in range(4)]
    for frame in frames:
        history.append("user", frame)
    assert [message.value.pixels_in_memory == 0 for message in history] == [True, True, False, False]
    np.testing.assert_array_equal([message.content for message in history], frames)


def test_tokens_and_embeddings_are_told_from_pictures(tiny_vlm, cat):
    history = ChatHistory(tiny_vlm)
    assert history.append("user", tiny_vlm.embed_image(cat)).type == "embedding"
    assert history.append(ChatMessage("bot", tokens=tiny_vlm.tokenize("a cat"))).content == "a cat"
