"""Not supported: the converter for robot datasets."""

from nano_llm.uncovered import ROBOTS, refuse_command

refuse_command("dataset converter", ROBOTS)
