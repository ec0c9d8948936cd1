"""Pictures that reach the server as files: HEIC, ones that do not fit, and those of earlier turns."""

import base64
import io

import pytest
from PIL import Image

from nano.media import decoding
from nano.server.chat_store import ChatStore
from nano.server.chat_turn import Turn
from tests.support import heif
from tests.support.appliance import serving
from tests.support.openai_requests import picture, user
from tests.support.pictures import blank_png, difference, saved, with_png_size


def as_url(file):
    return "data:image/heic;base64," + base64.b64encode(file).decode()


def test_every_way_in_takes_a_heic_and_refuses_what_does_not_fit(tiny_vlm_folder, tiny_clip_folder, cat):
    photo = as_url(heif.phone_photo(cat, heif.turn_left(2)))
    bomb = as_url(with_png_size(blank_png(1, 1), 1, 90_000_000))
    with serving("--model", tiny_vlm_folder, "--embedding-model", tiny_clip_folder, "--threads", 1) as server:
        for url, status in ((photo, 200), (bomb, 413)):
            chat = {"model": str(tiny_vlm_folder), "max_tokens": 1, "messages": user([picture(url)])}
            answer = server.request("/v1/chat/completions", chat)
            assert answer[0] == status, answer
            assert server.request("/v1/embeddings", {"model": str(tiny_clip_folder), "input": url})[0] == status
        with server.socket() as websocket:
            assert websocket.ask("chat.send", text="What?", images=[photo])["finish_reason"]
            assert "Shrink it" in websocket.refusal("chat.send", text="What?", images=[bomb])
            converted = websocket.ask("picture.convert", image=photo)["image"]
        assert "Traceback" not in server.log
    assert difference(Image.open(io.BytesIO(base64.b64decode(converted.partition(",")[2]))), cat.rotate(180)) < 4


def test_a_turn_of_the_web_chat_decodes_no_earlier_picture(tiny_vlm, cat, tmp_path, monkeypatch):
    def take_turn(is_new, images):
        turn = Turn(store, "chat", None, 0)
        turn.begin(tiny_vlm, is_new, "What?", images)
        turn.reply.wait()
        turn.end()
        return turn.reply

    store = ChatStore(tmp_path)
    first = take_turn(True, [as_url(saved(cat.rotate(angle), "JPEG")) for angle in (11, 12)])
    monkeypatch.setattr(decoding, "open_reader", lambda *_: pytest.fail("It read a picture."))
    assert take_turn(False, []).stats.cached_tokens >= first.stats.input_tokens
