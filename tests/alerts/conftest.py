import pytest

from nano import Agent
from nano_plugins.nodes.alerts import cameras
from nano_plugins.nodes.alerts.node import Alerts
from tests.support.alerts import QUESTION, SeeingServer


@pytest.fixture
def server():
    with SeeingServer() as server:
        yield server


@pytest.fixture
def alerts(server, tmp_path, monkeypatch):
    monkeypatch.setattr(cameras, "_CHECK_SECONDS", 0.02)

    def make(rule=QUESTION, **options):
        rules = options.pop("rules", {"visitor": rule})
        return Alerts(rules, **server.node_arguments | {"folder": str(tmp_path), "clips": False} | options)

    return make


@pytest.fixture
def running():
    agents = []

    def start(camera, node):
        events = []
        node.connect(lambda event: events.append(event))
        agents.append(Agent(camera.connect(node)).start())
        return events

    yield start
    for agent in agents:
        agent.stop()
