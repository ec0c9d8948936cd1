"""The remote backend: another server's OpenAI API."""
