"""Parts of requests for the stock OpenAI client."""

import base64
import io
import json
from typing import Literal

import openai
import pydantic

from tests.support.checkpoints import SMOLLM

GREEDY = {"model": SMOLLM, "temperature": 0}


class Place(pydantic.BaseModel, extra="forbid"):
    city: Literal["Paris", "Oslo"]


class Weather(pydantic.BaseModel, extra="forbid"):
    place: Place
    days: int = pydantic.Field(ge=1, le=7)


def tool(name, parameters):
    return {
        "type": "function",
        "function": {"name": name, "description": f"Gets the {name}.", "parameters": parameters},
    }


TOOLS = [tool("weather", Weather.model_json_schema()), tool("time", Place.model_json_schema())]


def user(content):
    return [{"role": "user", "content": content}]


def called(name, arguments, id="1"):
    call = {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def data_url(image):
    image.save(file := io.BytesIO(), "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def picture(url, **detail):
    return {"type": "image_url", "image_url": {"url": url, **detail}}


def connect(server):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0, timeout=120)
