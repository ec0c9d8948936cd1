"""Takes one sequence through the steps of transformers' `generate`, with tokens that the caller chooses.

`generate` knows what each model needs: its kind of cache, its encoders, its positions and its masks. So it prepares
the inputs, and is stopped where its loop would begin. Each later pass uses the same two hooks as that loop.
"""

from collections.abc import Mapping, Sequence
from copy import copy, deepcopy
from typing import Any

from nano.arrays import Array
from nano.engines.hf_library import torch


class _Prepared(Exception):
    """Carries the prepared inputs out of `generate`, past any code of the model's that expects a finished text."""


def _stop_before_the_loop(
    model: Any, input_ids: Any, logits_processor: Any, stopping_criteria: Any, generation_config: Any, **arguments: Any
) -> None:
    raise _Prepared(model, input_ids, arguments)


class ModuleState:
    """The attributes in which a model's modules keep state between passes, as RecurrentGemma's layers do."""

    def __init__(self, model: Any) -> None:
        self._initial = {
            (module, name): value
            for module in model.modules()
            for name, value in vars(module).items()
            if value is None or isinstance(value, torch.Tensor)
        }

    def take(self) -> dict[int, Any]:
        """Returns the attributes that have changed, by number, and puts the modules back as they were at first."""
        changed = {}
        for number, ((module, name), initial) in enumerate(self._initial.items()):
            value = vars(module).get(name, initial)
            if value is not initial:
                changed[number] = value
                setattr(module, name, initial)
        return changed

    def put(self, changed: Mapping[int, Any]) -> None:
        places = list(self._initial) if changed else []
        for number, value in changed.items():
            setattr(*places[number], value)


class Generation:
    """One sequence's cache and arguments. After an error it is in an unknown state, and must be dropped."""

    def __init__(self, model: Any, modules: ModuleState, inputs: Mapping[str, Any]) -> None:
        """Runs any encoder on `inputs`, which are as a processor gives them. `start` must be called next."""
        self._modules = modules
        self._outputs: Any = None
        settings = {"do_sample": False, "num_beams": 1, "num_return_sequences": 1, "cache_implementation": None}
        try:
            model.generate(
                **inputs, **settings, use_cache=True, max_new_tokens=1, custom_generate=_stop_before_the_loop
            )
        except _Prepared as prepared:
            self._decoder, self._tokens, self._arguments = prepared.args
        else:
            raise RuntimeError("It generates in a way of its own, and not token by token.")
        finally:
            self._state = modules.take()

    def start(self, embeddings: Mapping[int, Array], outputs: int) -> Any:
        """Runs the prompt, and returns the logits of its last `outputs` rows. `embeddings` replace rows, by number."""
        return self._run(None, embeddings, outputs)

    def extend(self, tokens: Sequence[int], embeddings: Mapping[int, Array], outputs: int) -> Any:
        """Runs more tokens in one pass, as `start` does the prompt."""
        is_encoder_decoder = self._decoder.config.is_encoder_decoder
        for _ in tokens:
            self._arguments = self._decoder._update_model_kwargs_for_generation(
                self._outputs, self._arguments, is_encoder_decoder=is_encoder_decoder
            )
        self._tokens = torch.cat([self._tokens, torch.tensor([list(tokens)])], -1)
        return self._run(len(tokens), embeddings, outputs)

    def _run(self, new_rows: int | None, embeddings: Mapping[int, Array], outputs: int) -> Any:
        if "logits_to_keep" in self._arguments:
            self._arguments["logits_to_keep"] = max(outputs, 1)
        self._modules.put(self._state)
        try:
            with torch.no_grad():
                inputs = self._decoder.prepare_inputs_for_generation(
                    self._tokens, next_sequence_length=new_rows, is_first_iteration=new_rows is None, **self._arguments
                )
                if embeddings:
                    inputs["inputs_embeds"] = self._embed(inputs.pop("input_ids"), embeddings)
                self._outputs = self._decoder(**inputs, return_dict=True)
        finally:
            self._state = self._modules.take()
        logits = self._outputs.logits[0]
        self._outputs.logits = logits[None, -1:].clone()
        return logits[len(logits) - outputs :]

    def _embed(self, tokens: Any, embeddings: Mapping[int, Array]) -> Any:
        rows = self._decoder.get_input_embeddings()(tokens)
        for row, embedding in embeddings.items():
            rows[0, row] = torch.tensor(embedding)
        return rows

    @property
    def last_logits(self) -> Any:
        """The logits after the last row, as [1, vocabulary]."""
        return self._outputs.logits[0]

    def fork(self) -> "Generation":
        """Returns a copy that goes on by itself."""
        twin = copy(self)
        # They are copied together, since the outputs hold the same cache as the arguments.
        twin._arguments, twin._outputs, twin._state = deepcopy((self._arguments, self._outputs, self._state))
        return twin
