"""Fuzzes nano's parsers with atheris. `python -m benchmarks.fuzz --help` says how.

A target is a module with these names, none of which needs atheris:

- `WORDS`, the parser's own keywords.
- `seeds()`, which returns the first inputs.
- `mutate(data, mutator)`, which changes an input and keeps its syntax. It may raise ValueError if there is none.
- `check(data)`, which parses an input with a scratch folder as the working one, and raises at any fault.
"""

TARGETS = ("graph_file", "schema", "tool_calls", "camera_address", "bundle")
