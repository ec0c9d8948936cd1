"""Reads, checks and narrows the JSON Schemas that replies follow."""

from nano.decoding.schemas.meaning import check_meaning, read_schema_file
from nano.decoding.schemas.source import as_json_schema

__all__ = ["as_json_schema", "check_meaning", "read_schema_file"]
