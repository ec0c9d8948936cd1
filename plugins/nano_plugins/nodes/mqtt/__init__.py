"""Prompts from an MQTT broker, and events to it. docs/mqtt.md is the manual."""
