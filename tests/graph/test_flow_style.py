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
    with pytest.raises(NanoError, match="in quotes") as refusal:
        GraphFile(tmp_path / "graph.yaml")
    assert "or shut" not in str(refusal.value)  # The same mistake in a password must not show a part of it.
