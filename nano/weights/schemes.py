"""The named quantizations: how each part of a model is rounded."""

from dataclasses import dataclass, replace

from nano.architectures.spec import BidirectionalEncoder, Decoder, ModelSpec
from nano.weights.bounded import round_bounded
from nano.weights.method import DENSE, QuantMethod
from nano.weights.quantize import round_4bit, round_8bit, round_mlc_groups, round_mlc_rows

SMALL_DECODER = 500_000_000
"""The most parameters in the layers of a small decoder.

At 4 bits such a decoder changes its answers about pictures, and 8 bits cost it at most 250 MB more.
"""


@dataclass(frozen=True)
class Scheme:
    """A quantization method for each role that a matrix can have."""

    layers: QuantMethod
    head: QuantMethod
    """The method of the decoder's head and of its token embedding, which many models tie to the head."""
    vision: QuantMethod
    """The method of all that runs on an encoder's rows: those of a picture, a sound or CLIP's text."""
    calibration: bool = False
    """Whether the layers of a decoder, or of a detector's tower, are fitted to samples before they are rounded."""
    small_vlm_layers: QuantMethod | None = None
    """The method that takes the place of `layers` in a vision model with a small decoder."""

    def for_model(self, spec: ModelSpec) -> "Scheme":
        """Returns the scheme with the methods that this model gets."""
        if spec.audio:
            return self._for_speech()
        if spec.find(BidirectionalEncoder) and self.calibration:  # T5's decoder cannot be calibrated on plain text.
            return replace(self, layers=_Q8)
        decoder = spec.find(Decoder)
        if self.small_vlm_layers and spec.vision and decoder and decoder.stack.parameters <= SMALL_DECODER:
            return replace(self, layers=self.small_vlm_layers)
        return self

    def _for_speech(self) -> "Scheme":
        """Returns the scheme with bounded weights for any 8 bits, and for those that there is no sound to calibrate."""
        layers = _Q8 if self.calibration else self.layers
        layers, head, vision = (_BOUNDED if method == _Q8 else method for method in (layers, self.head, self.vision))
        return Scheme(layers, head, vision)


_Q4 = QuantMethod(4, round_4bit)
_Q8 = QuantMethod(8, round_8bit)
_BOUNDED = QuantMethod(8, round_bounded)
_MLC_GROUPS = QuantMethod(4, round_mlc_groups)

# A tower's time goes to arithmetic, not to reading weights, so 4 bits would cost accuracy and gain no speed.
SCHEMES = {
    "q4": Scheme(layers=_Q4, head=_Q8, vision=_Q8),
    "awq": Scheme(layers=_Q4, head=_Q8, vision=_Q8, calibration=True, small_vlm_layers=_Q8),
    "smoothquant": Scheme(layers=_Q8, head=_Q8, vision=_Q8, calibration=True),
    "q8f16_0": Scheme(layers=_Q8, head=_Q8, vision=_Q8),
    "q0f16": Scheme(layers=DENSE, head=DENSE, vision=DENSE),
    "q4f16_1": Scheme(layers=_MLC_GROUPS, head=_MLC_GROUPS, vision=_Q8),
    "q4f16_ft": Scheme(layers=QuantMethod(4, round_mlc_rows), head=_MLC_GROUPS, vision=_Q8),
}
DEFAULT_SCHEME = "awq"
