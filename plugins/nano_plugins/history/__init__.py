"""Answers English questions about the past from the stored incidents. No model takes part."""
