"""Computes SmolVLM's answers with transformers in float32, with one tile for a picture as nano has by default."""

import copy
from collections.abc import Sequence
from pathlib import Path

import torch
import transformers
from PIL import Image, ImageOps
from transformers.models.idefics3.image_processing_pil_idefics3 import Idefics3ImageProcessorPil


class Reference:
    def __init__(self, name: str) -> None:
        self._model = transformers.AutoModelForImageTextToText.from_pretrained(name, dtype=torch.float32)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self._tokenizer = tokenizer
        images = Idefics3ImageProcessorPil.from_pretrained(name)
        self._processor = transformers.Idefics3Processor(
            images, tokenizer, image_seq_len=64, chat_template=tokenizer.chat_template
        )

    def _ids(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False)

    @torch.inference_mode()
    def logits(self, photo: Path, questions: Sequence[str], answer_prefixes: Sequence[str]) -> list[torch.Tensor]:
        """Returns the logits after each question and the start of its answer. The picture is computed once."""
        turns = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "@"}]}]
        before, after = self._processor.apply_chat_template(turns, add_generation_prompt=True).split("@")
        image = ImageOps.exif_transpose(Image.open(photo)).convert("RGB")
        inputs = self._processor(text=before, images=[image], do_image_splitting=False, return_tensors="pt")
        output = self._model(**inputs, use_cache=True, logits_to_keep=1)
        name = "cache" if "cache" in output else "past_key_values"  # transformers is renaming it
        found = []
        for question, prefix in zip(questions, answer_prefixes, strict=True):
            ids = torch.tensor([self._ids(question + after + prefix)])
            found.append(self._model(ids, **{name: copy.deepcopy(output[name])}, logits_to_keep=1).logits[0, -1])
        return found

    def probabilities(self, logits: torch.Tensor, choices: Sequence[str], spaced: bool = True) -> list[float]:
        """Returns each choice's probability, summed over its spellings that are one token."""
        spaces = ("", " ") if spaced else ("",)
        spellings = [{space + word for space in spaces for word in (each, each.capitalize())} for each in choices]
        tokens = [[ids[0] for ids in map(self._ids, words) if len(ids) == 1] for words in spellings]
        return torch.stack([logits[each].logsumexp(0) for each in tokens]).softmax(0).tolist()
