"""Runs Home Assistant's core with its MQTT integration and REST API, and none of those that search a network.

Run it with Home Assistant's own Python. Its arguments are a configuration folder and the broker's port, user and
password. It prints its port and a token once it has started. `notify.mobile_app_phone` keeps each notice as a state.
"""

import asyncio
import itertools
import json
import logging
import signal
import sys
from pathlib import Path

from homeassistant import bootstrap, config_entries, core, loader
from homeassistant.components import http
from homeassistant.const import __version__
from homeassistant.core_config import async_process_ha_core_config
from homeassistant.setup import async_setup_component
from homeassistant.util.yaml import load_yaml


def keep_to_loopback():
    """Its own settings allow no port 0, and it would look for the machine's address on the network."""
    load_config = http.async_load_config

    async def on_any_port(*arguments):
        return await load_config(*arguments) | {"server_host": ["127.0.0.1"], "server_port": 0}

    async def loopback(hass):
        return "127.0.0.1"

    http.async_load_config = on_any_port
    http.async_get_source_ip = loopback


async def add_broker(hass, port, username, password):
    """Fills in the form that a user would."""
    flow = await hass.config_entries.flow.async_init("mqtt", context={"source": "user"})
    form = {"broker": "127.0.0.1", "port": int(port), "username": username, "password": password}
    form["other_settings"] = {"set_client_cert": False, "set_ca_cert": "off"}
    result = await hass.config_entries.flow.async_configure(flow["flow_id"], form)
    assert result["type"] == "create_entry", result


async def new_token(hass):
    user = await hass.auth.async_create_system_user("check", group_ids=["system-admin"])
    return hass.auth.async_create_access_token(await hass.auth.async_create_refresh_token(user))


async def main(folder, *broker):
    hass = core.HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await loader.async_get_custom_components(hass)
    assert await bootstrap.async_load_base_functionality(hass)
    await async_process_ha_core_config(hass, {})
    numbers = itertools.count(1)

    @core.callback
    def notify(call):
        hass.states.async_set(f"notice.number_{next(numbers)}", "sent", dict(call.data))

    hass.services.async_register("notify", "mobile_app_phone", notify)
    config = {"automation": load_yaml(Path(folder, "automations.yaml"))}
    for domain in ("homeassistant", "http", "api", "mqtt", "automation"):
        assert await async_setup_component(hass, domain, config), domain
    await hass.async_start()
    if not hass.config_entries.async_entries("mqtt"):
        await add_broker(hass, *broker)
    stop = asyncio.Event()
    hass.loop.add_signal_handler(signal.SIGTERM, stop.set)
    port = hass.http._server.sockets[0].getsockname()[1]
    print(json.dumps({"port": port, "token": await new_token(hass), "version": __version__}), flush=True)
    await stop.wait()
    await hass.async_stop()


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    keep_to_loopback()
    asyncio.run(main(*sys.argv[1:]))
