"""A server whose remote model is absent is degraded, recovers by itself, and says where messages and frames go."""

import socket

from playwright.sync_api import expect

from tests.support.appliance import eventually, serving
from tests.support.remote import PretendServer, says
from tests.web.pages import ask, expect_state, show

GRAPH = """
version: 1
nodes:
  cam: {type: VideoSource, video_input: "${PHOTO}"}
  ask: {type: FrameQuery, prompts: "A person?", max_new_tokens: 2}
  second: {type: FrameQuery, prompts: "Sure?", model: model, load: {base_url: "${REMOTE}"}}
edges: [cam -> ask -> second]
"""


def hello(model):
    return {"model": model, "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 2}


def test_the_servers_own_model(visit, tmp_path):
    with PretendServer() as remote, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        remote.is_up = False
        systemd.bind(f"\0{tmp_path}"[:100])
        systemd.settimeout(60)
        env = {"NOTIFY_SOCKET": f"@{tmp_path}"[:100], "WATCHDOG_USEC": "60000000"}
        with serving("--model", "model", "--base-url", remote.url, env=env) as server:
            while systemd.recv(4096) != b"READY=1":
                pass
            assert b"is not available" in (ping := systemd.recv(4096)) and b"WATCHDOG=1" in ping
            status, health = server.request("/healthz")
            assert (status, health["status"]) == (200, "degraded") and remote.url in health["problems"][0]
            status, body = server.request("/v1/chat/completions", hello("model"))
            assert status == 503 and remote.url in body["error"]["message"]
            assert server.request("/v1/models")[0] == server.request("/metrics")[0] == 200

            page = visit(server)
            expect_state(page, "Model absent")
            expect(page.locator("#problems")).to_contain_text(f"{remote.url} cannot be reached")
            show(page, "Live")
            remote.is_up = True
            expect_state(page, "Connected")
            sent = f"are sent to the server at {remote.url}."
            expect(page.locator("#live-remote")).to_have_text(f"Frames and text that reach “ask” or “alerts” {sent}")
            expect(page.locator("#live-remote")).to_be_visible()  # The default graph has started.

            show(page, "Chat")
            expect(page.locator("#chat-invitation")).to_contain_text(sent)
            expect(page.locator("body")).not_to_contain_text("nothing leaves")
            remote.answers.append(says("Good day"))
            expect(ask(page, "Hello")).to_contain_text("Good day")
            expect(page.locator("#chat-remote")).to_be_visible()
            assert server.request("/healthz")[1]["status"] == "ok"
            page.close()


def test_one_nodes_model(visit, tmp_path, tiny_vlm_folder, cat_file):
    (tmp_path / "graph.yaml").write_text(GRAPH)
    with PretendServer() as remote:
        remote.is_up = False
        arguments = ("--model", tiny_vlm_folder, "--graph", tmp_path / "graph.yaml")
        with serving(*arguments, env={"REMOTE": remote.url, "PHOTO": str(cat_file)}) as server:
            status, health = server.request("/healthz")
            (problem,) = health["problems"]
            assert (status, health["status"]) == (200, "degraded") and problem.startswith("second: It has not started")
            assert server.request("/v1/chat/completions", hello(str(tiny_vlm_folder)))[0] == 200
            eventually(lambda: server.metric("nano_edge_dropped_total", to="second") == 1)
            assert server.metric("nano_node_dropped_total", node="second", reason="not open yet") == 1

            page = visit(server)
            sent = f"Frames and text that reach “second” are sent to the server at {remote.url}."
            expect(page.locator("#chat-invitation")).to_contain_text(f"from the model on this device. {sent}")
            expect(page.locator("#chat-remote")).to_be_hidden()
            remote.is_up = True
            eventually(lambda: server.request("/healthz")[1]["status"] == "ok")
            page.close()
