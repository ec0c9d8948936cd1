"""Shares one engine among many jobs: admission, batching, encoding and page edits."""
