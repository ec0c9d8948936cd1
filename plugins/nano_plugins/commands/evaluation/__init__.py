"""The `eval` command, which measures answers against labelled pictures. docs/eval.md is its manual."""
