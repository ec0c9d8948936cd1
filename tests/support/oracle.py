"""What transformers computes, and how far other results are from it."""

import inspect

import numpy as np
import torch
import transformers


def load(name, dtype=torch.float64, vision=False, **options):
    loader = transformers.AutoModelForImageTextToText if vision else transformers.AutoModelForCausalLM
    options["experts_implementation"] = "eager"  # The others have no float64.
    return loader.from_pretrained(name, dtype=dtype, **options).eval().requires_grad_(False)


def logits(model, tokens):
    return model(torch.tensor(np.reshape(tokens, (1, -1)))).logits[0].numpy()


def mean_kl(expected, found):
    p, q = (torch.tensor(scores, dtype=torch.float64).log_softmax(-1) for scores in (expected, found))
    return float((p.exp() * (p - q)).sum(-1).mean())


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def random_tokens(count, seed=0):
    """Ids that every tiny model has, and none of them a control token."""
    return np.random.default_rng(seed).integers(10, 290, count).tolist()


def smolvlm_processor(name):
    """With the Pillow image processor, which is the one that needs no torchvision."""
    from transformers.models.idefics3.image_processing_pil_idefics3 import Idefics3ImageProcessorPil

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    images = Idefics3ImageProcessorPil.from_pretrained(name)
    return transformers.Idefics3Processor(images, tokenizer, image_seq_len=64, chat_template=tokenizer.chat_template)


def with_rounded_weights(folder, scheme):
    model = load(folder)
    for name, weight in model.named_parameters():
        method = scheme.layers if ".layers." in name else scheme.head
        if weight.ndim == 2 and method.round:
            weight.data = torch.tensor(method.round(weight.numpy().astype(np.float32)).values(), dtype=torch.float64)
    return model


def after_removal(model, tokens, start, stop, more):
    """The logits for `more`, once rows `start` to `stop` have left the cache of `tokens`.

    Rotary attention sees only distances. So this leaves the later keys alone, and moves the earlier ones up to them.
    """
    cache, earlier = transformers.DynamicCache(), transformers.DynamicCache()
    # transformers is renaming this argument, and a release that lacks the new name ignores it.
    name = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
    model(torch.tensor([tokens]), **{name: cache})
    model(torch.tensor([tokens[:start]]), position_ids=torch.arange(stop - start, stop)[None], **{name: earlier})
    for layer, head in zip(cache.layers, earlier.layers, strict=True):
        layer.keys = torch.cat([head.keys, layer.keys[:, :, stop:]], 2)
        layer.values = torch.cat([head.values, layer.values[:, :, stop:]], 2)
    positions = torch.arange(len(tokens), len(tokens) + len(more))[None]
    return model(torch.tensor([more]), position_ids=positions, **{name: cache}).logits[0].numpy()
