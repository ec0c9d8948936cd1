"""Tiny random checkpoints, written by transformers itself, and the names of the real ones."""

import json

import tokenizers
import torch
import transformers

GPT2 = "openai-community/gpt2"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
SIGLIP = "google/siglip-base-patch16-224"
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"

CHAT_ML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
WITH_PICTURES = CHAT_ML.replace(
    "{{ m.content }}", "{% for part in m.content %}{{ '<image>' if part.type == 'image' else part.text }}{% endfor %}"
)
_PICTURE_TOKENS = ["<image>", "<fake_token_around_image>", "<global-img>"]
_PICTURE_TOKENS += [f"<row_{row}_col_{column}>" for row in (1, 2) for column in (1, 2)]
_WORDS = "the robot sees a red door and the small cat waits by the open window while system user assistant talk"


def _save_tokenizer(folder, template, extra=(), around=None):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=300,
        special_tokens=["<|im_start|>", "<|im_end|>", *extra],
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([_WORDS], trainer)
    if around:
        marks = [("<|im_start|>", 0), ("<|im_end|>", 1)]
        pair = f"{around} $B:1 <|im_start|>:1"
        tokenizer.post_processor = tokenizers.processors.TemplateProcessing(around, pair, special_tokens=marks)
    padding = {"pad_token": "<|im_end|>"} if around else {}
    wrapper = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<|im_end|>", **padding)
    wrapper.chat_template = template
    wrapper.save_pretrained(folder)


def _randomize(model, seed):
    """transformers starts biases at 0 and norms at 1, which would hide a kernel that forgot them."""
    generator = torch.Generator().manual_seed(seed)
    family = model.config.model_type if hasattr(model, "config") else ""
    for name, weight in model.named_parameters():
        noise = torch.randn(weight.shape, generator=generator)
        scale = 0.2 if weight.ndim <= 1 else 1.3 / weight[0].numel() ** 0.5
        weight.data = noise * scale + (weight.data if weight.ndim == 1 and name.endswith("weight") else 0)
        if name.endswith("q_norm.weight") and family.startswith("gemma4"):
            weight.data *= len(weight) ** -0.5  # It does not scale its scores, so its norms must.
        if family.startswith("qwen3_5"):
            weight.data = weight.data.half().float()  # as published. Its state would add up the rounding's errors.
    for name, buffer in model.named_buffers():
        if name.endswith("layer_scalar"):
            buffer.data = 0.5 + torch.rand(1, generator=generator)
    return model


def llama_config(**changes):
    sizes = {"hidden_size": 64, "intermediate_size": 160, "num_hidden_layers": 2, "vocab_size": 300}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 640}
    return transformers.LlamaConfig(**sizes | heads | {"bos_token_id": 0, "eos_token_id": 1} | changes)


def tiny_llama(folder, seed=0, dtype=torch.float32, shard="1GB", **changes):
    model = _randomize(transformers.LlamaForCausalLM(llama_config(**changes)), seed)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard)
    _save_tokenizer(folder, CHAT_ML)
    return folder


def tiny_gpt2(folder):
    config = transformers.GPT2Config(vocab_size=300, n_embd=32, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=1)
    _randomize(transformers.GPT2LMHeadModel(config), 0).save_pretrained(folder)
    _save_tokenizer(folder, None)
    return folder


def tiny_vlm(folder):
    """No size in the tower is a whole number of vectors, tiles or pages."""
    tower = {"hidden_size": 40, "intermediate_size": 72, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.Idefics3Config(
        text_config=llama_config().to_dict(),
        vision_config=tower | {"image_size": 60, "patch_size": 6},
        scale_factor=2,
        image_token_id=2,
        pad_token_id=0,
    )
    _randomize(transformers.Idefics3ForConditionalGeneration(config), 0).save_pretrained(folder)
    _save_tokenizer(folder, WITH_PICTURES, _PICTURE_TOKENS)
    sizes = {"size": {"longest_edge": 120}, "max_image_size": {"longest_edge": 60}}
    (folder / "preprocessor_config.json").write_text(json.dumps(sizes))
    return folder


def tiny_clip(folder, family="CLIP", seed=0, **changes):
    """`family` is CLIP or Siglip. No size is a whole number of vectors, tiles or pages."""
    tower = {"hidden_size": 40, "intermediate_size": 72, "num_hidden_layers": 2, "num_attention_heads": 2} | changes
    text = {"vocab_size": 300, "max_position_embeddings": 45, "bos_token_id": 0, "eos_token_id": 1}
    sizes = {"text_config": tower | text, "vision_config": tower | {"image_size": 50, "patch_size": 6}}
    config = getattr(transformers, f"{family}Config")(**sizes, projection_dim=24)
    _randomize(getattr(transformers, f"{family}Model")(config), seed).save_pretrained(folder)
    _save_tokenizer(folder, None, around="<|im_start|> $A <|im_end|>")
    square = {"height": 50, "width": 50}
    sizes = {"size": {"shortest_edge": 56}, "crop_size": square} if family == "CLIP" else {"size": square}
    getattr(transformers, f"{family}ImageProcessorPil")(**sizes).save_pretrained(folder)
    return folder


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def sentencepiece_tokenizer(folder):
    """A tokenizer built as Llama 2's is."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token="<unk>", fuse_unk=True))
    normalizers, decoders = tokenizers.normalizers, tokenizers.decoders
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.Fuse(), decoders.Strip(" ", 1, 0)])
    control = [tokenizers.AddedToken(name, normalized=False, special=True) for name in ("<unk>", "<s>", "</s>")]
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=200, special_tokens=control, show_progress=False)
    tokenizer.train_from_iterator([*_WORDS.split(), "aaaaaaaa", "        ", "<s/>[INST]12.."], trainer)
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    folder.mkdir(exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder
