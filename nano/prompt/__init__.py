"""Turns a conversation into a model's input: tokenizers, templates, thinking and the forms of tool calls."""
