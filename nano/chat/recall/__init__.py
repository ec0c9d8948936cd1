"""Keeps the turns that have left a chat's context, and brings back those that a question needs."""
