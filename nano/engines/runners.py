"""Makes the runner of each of a model's components."""

from collections.abc import Callable
from typing import Any

from nano.architectures.spec import AudioEncoder, BidirectionalEncoder, Decoder, ModelSpec, TextEncoder, VisionTower
from nano.engines.audio import AudioEncoderRunner
from nano.engines.bidirectional import BidirectionalRunner
from nano.engines.decoder import DecoderRunner
from nano.engines.text import TextEncoderRunner
from nano.engines.towers import TowerRunner
from nano.runtime.protocol import Runtime
from nano.weights.bundle import Bundle


def make_runners(bundle: Bundle, spec: ModelSpec, context: int, runtime: Runtime) -> dict[str, object]:
    """Returns the runners by the names of their components."""
    runners: dict[type, Callable[[Any], object]] = {
        Decoder: lambda part: DecoderRunner(spec, bundle, context, runtime),
        VisionTower: lambda part: TowerRunner(part, bundle.values, runtime),
        TextEncoder: lambda part: TextEncoderRunner(part, bundle.values, runtime),
        BidirectionalEncoder: lambda part: BidirectionalRunner(part, bundle.values, runtime),
        AudioEncoder: lambda part: AudioEncoderRunner(part, runtime),
    }
    return {component.name: runners[type(component)](component) for component in spec.components}
