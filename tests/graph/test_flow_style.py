"""Nodes that are written on one line, as in the manual."""

import pytest

from nano import NanoError
from nano.graph.file import GraphFile

GRAPH = """version: 1
nodes:
  door: {type: VideoSource, video_input: /dev/video0}
  ask: {type: FrameQuery, prompts: %s}
edges:
  - door -> ask
"""


@pytest.mark.parametrize("written", ["Is the door open?", "[Is the door open?]", '"Is the door open?"'])
def test_a_question_needs_no_quotes(tmp_path, written):
    (tmp_path / "graph.yaml").write_text(GRAPH % written)
    assert list(GraphFile(tmp_path / "graph.yaml").nodes["ask"].prompts) == ["Is the door open?"]


@pytest.mark.parametrize("written", ["Is it open, or shut?", "Answer yes, no", "Count to 1, 2"])
def test_a_text_with_a_comma_is_told_to_take_quotes(tmp_path, written):
    (tmp_path / "graph.yaml").write_text(GRAPH % written)
    with pytest.raises(NanoError, match="in quotes"):
        GraphFile(tmp_path / "graph.yaml")


def test_the_same_mistake_in_a_password_shows_no_part_of_it(tmp_path):
    node = "{type: MqttOutput, broker: mqtt://localhost, topic: a, password: one,s3cond,th1rd}"
    (tmp_path / "graph.yaml").write_text(f"version: 1\nnodes:\n  out: {node}\n")
    with pytest.raises(NanoError, match=r"follows password .* in quotes") as refusal:
        GraphFile(tmp_path / "graph.yaml")
    assert "s3cond" not in str(refusal.value) and "th1rd" not in str(refusal.value)


def test_deep_braces_are_refused_before_the_rest_is_scanned(tmp_path):
    """The scanner's time for each brace grows with the depth. It would stop at the @ if it got so far."""
    (tmp_path / "graph.yaml").write_text("{" * 200 + "@")
    with pytest.raises(NanoError, match="nested more than 32 levels"):
        GraphFile(tmp_path / "graph.yaml")
