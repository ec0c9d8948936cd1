"""The node that shows alerts in Home Assistant, by MQTT discovery. docs/home-assistant.md is the manual."""
