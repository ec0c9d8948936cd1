"""Decodes pictures, and preprocesses them for a vision tower."""
