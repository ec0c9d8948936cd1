"""The chat answers from the incidents that the graph stored, with or without its model, and links to them."""

import time

from playwright.sync_api import expect

from nano_plugins.incidents.store import IncidentStore
from tests.support.alerts import MODEL, SENTENCE, SeeingServer, write_visits
from tests.support.appliance import eventually
from tests.support.past import PERSON, stored
from tests.support.remote import PretendServer, says
from tests.web.pages import MARKUP, ask, expect_markup_as_text, expect_state, send, serving_from

GRAPH = """
version: 1
nodes:
  door: {{type: VideoSource, video_input: "{video}", interval: 0.5}}
  alerts:
    type: Alerts
    rules: {{visitor: "{question}"}}
    model: {model}
    load: {{base_url: "{url}"}}
    folder: "{folder}"
    clips: false
edges: [door -> alerts]
"""
QUESTION = "How many people came in the last hour?"
MARKDOWN = "**loud** [a link](#live/incident/other) http://127.0.0.1/x"


def test_questions_about_the_past(visit, tmp_path):
    store = IncidentStore(tmp_path / "incidents")
    video = write_visits(tmp_path / "door.mp4", [(1, 4)], 8)
    earlier = stored(store, time.time() - 600, source=video, description=f"{MARKUP} {MARKDOWN}")
    with SeeingServer() as seeing, PretendServer() as remote:
        remote.is_up = False
        graph = GRAPH.format(video=video, question=PERSON, model=MODEL, url=seeing.url, folder=store.folder)
        (tmp_path / "graph.yaml").write_text(graph)
        arguments = ("--model", "model", "--base-url", remote.url, "--graph", tmp_path / "graph.yaml")
        (tmp_path / "hasty").touch()
        with serving_from(tmp_path, *arguments) as server:
            page = visit(server)
            eventually(lambda: store.page()[0].description == SENTENCE)
            expect_state(page, "Model absent")
            answers = page.get_by_role("article", name="Records")
            send(page, QUESTION)
            expect(answers).to_contain_text("The records have 2 visits")
            expect(answers).to_contain_text(f"visitor on door at 0:00:01 · {SENTENCE}")
            expect(answers).to_contain_text(MARKDOWN)
            expect_markup_as_text(answers)
            send(page, "And dogs?")
            expect(answers.nth(1)).to_contain_text("No rule watches for “dogs”")

            with server.socket() as socket:
                reply = socket.ask("chat.send", text=QUESTION)
                deltas = [push["text"] for push in socket.pushes if push["type"] == "chat.delta"]
                assert deltas == ["", reply["text"]]
                assert (reply["origin"], reply["finish_reason"], reply["stats"]["output_tokens"]) == (
                    "records",
                    "stop",
                    0,
                )
                assert "is not available" in socket.refusal("chat.send", text="How many people live in Paris?")
                assert "is not available" in socket.refusal("chat.send", text=QUESTION, images=["data:,"])

            remote.is_up = True
            expect_state(page, "Connected")
            remote.answers.append(says(f"Many. [See](#live/incident/{earlier.id})"))
            invented = ask(page, "How many people live in Paris?")
            expect(invented).to_contain_text("Many.")
            expect(invented.get_by_role("link")).to_have_count(0)
            assert "visits" not in str(remote.bodies) and QUESTION not in str(remote.bodies)
            remote.answers.append(says("As many."))
            expect(ask(page, "And yesterday?")).to_contain_text("As many.")

            page.reload()
            expect(answers).to_have_count(2)
            expect(answers.first).to_contain_text("From the stored incidents")
            expect(answers.first.get_by_role("link")).to_have_count(2)
            answers.first.get_by_role("link").first.click()
            expect(page).to_have_url(f"{server.url}/#live/incident/{earlier.id}")
            expect(page.get_by_role("region", name="Live", exact=True)).to_be_visible()
            page.close()
