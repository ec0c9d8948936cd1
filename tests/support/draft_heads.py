"""Tiny random models with draft heads. Each head is also written out in torch, over transformers' own layers.

All logits but those of a few tokens are zero, so that a head which knows nothing is still often right.
"""

import copy
import json

import safetensors.torch
import torch
import transformers
from torch import nn
from transformers.modeling_layers import MtpLayer
from transformers.models.llama import modeling_llama as llama

from tests.support.architectures import _config
from tests.support.checkpoints import CHAT_ML, _randomize, _save_tokenizer, edit_json, llama_config

LIKELY = [20, 21, 22, 23]


def _with_few_tokens(head, rows=LIKELY):
    kept = head.weight.data[rows]
    head.weight.data.zero_()[rows] = 3 * (kept - kept.mean(0))
    return head


def _save_model(folder, config):
    model = _randomize(transformers.AutoModelForCausalLM.from_config(config, experts_implementation="eager"), 0)
    _with_few_tokens(model.lm_head)
    model.save_pretrained(folder)
    _save_tokenizer(folder, CHAT_ML)
    return model.eval()


def _save_head(folder, tensors, config, name="pytorch_model.bin"):
    folder.mkdir()
    torch.save(dict(tensors), folder / name)
    (folder / "config.json").write_text(json.dumps(config))


def _causal(rows):
    return torch.full((rows, rows), -torch.inf).triu(1)[None, None]


def _chain(model, tokens, hidden, run):
    """Returns the logits of three drafts, each after the one before. `run` gives a head's output and its logits."""
    tokens, all_logits = tokens[1:], []
    for _ in range(3):
        output, logits = run(model.get_input_embeddings()(torch.tensor([tokens])), hidden)
        all_logits.append(logits[0, -1])
        tokens = [*tokens, int(logits[0, -1].argmax())]
        hidden = torch.cat([hidden, output[:, -1:]], 1)
    return torch.stack(all_logits)


def _hidden_states(model, tokens):
    """Returns each layer's input, and then the final norm's output, for all the tokens but the last."""
    return model(torch.tensor([tokens[:-1]]), output_hidden_states=True, use_cache=False).hidden_states


def mtp(root, name="qwen3.5"):
    model = _save_model(root / "model", _config(name))
    decoder = model.model
    head = _randomize(MtpLayer(model.config, type(decoder.layers[1]), type(decoder.norm), layer_idx=1), 1)
    for norm in (head.enorm, head.hnorm, head.post_norm):
        norm.weight.data = 0.3 * torch.randn(64)
    names = {"enorm": "pre_fc_norm_embedding", "hnorm": "pre_fc_norm_hidden", "eh_proj": "fc", "post_norm": "norm"}
    tensors = safetensors.torch.load_file(root / "model" / "model.safetensors")
    for key, tensor in head.state_dict().items():
        module, _, rest = key.partition(".")
        tensors[f"mtp.{names.get(module, 'layers.0')}.{rest}"] = tensor
    safetensors.torch.save_file(tensors, root / "model" / "model.safetensors")
    edit_json(root / "model" / "config.json", mtp_num_hidden_layers=1)

    def run(embeddings, hidden):
        positions = torch.arange(hidden.shape[1]).expand(3, 1, -1)
        output = head(embeddings, hidden, decoder.rotary_emb(hidden, positions), _causal(hidden.shape[1]), None, None)
        return output, model.lm_head(output)

    return "mtp", lambda tokens: _chain(model, tokens, _hidden_states(model, tokens)[-1], run)


def _eagle_layer():
    config = llama_config(num_hidden_layers=1, rope_parameters={"rope_type": "default", "rope_theta": 300.0})
    config._attn_implementation = "eager"
    rotary = llama.LlamaRotaryEmbedding(config)

    def arguments(x):
        angles = rotary(x, torch.arange(x.shape[1])[None])
        return {"position_embeddings": angles, "attention_mask": _causal(x.shape[1])}

    return config, llama.LlamaDecoderLayer(config, 0), arguments


def eagle(root):
    model = _save_model(root / "model", llama_config())
    config, layer, arguments = _eagle_layer()
    layer.input_layernorm = nn.Identity()
    head = _randomize(nn.ModuleDict({"fc": nn.Linear(128, 64), "layers": nn.ModuleList([layer])}), 1)
    _save_head(root / "head", head.state_dict(), config.to_dict())

    def run(embeddings, hidden):
        output = layer(head.fc(torch.cat([embeddings, hidden], -1)), **arguments(hidden))
        return output, model.lm_head(output)

    return root / "head", lambda tokens: _chain(model, tokens, _hidden_states(model, tokens)[-1], run)


def eagle3(root):
    model = _save_model(root / "model", llama_config(num_hidden_layers=8))
    config, layer, arguments = _eagle_layer()
    layer.hidden_norm = copy.deepcopy(layer.input_layernorm)
    for name, height in {"q_proj": 64, "k_proj": 32, "v_proj": 32}.items():
        setattr(layer.self_attn, name, nn.Linear(128, height, bias=False))
    parts = {"fc": nn.Linear(192, 64, bias=False), "lm_head": nn.Linear(64, 50, bias=False), "midlayer": layer}
    head = _randomize(nn.ModuleDict(parts | {"norm": copy.deepcopy(layer.input_layernorm)}), 1)
    _with_few_tokens(head.lm_head, [3, 4, 5, 6])
    offsets = torch.full((50,), 17)
    _save_head(root / "head", head.state_dict() | {"d2t": offsets}, config.to_dict() | {"draft_vocab_size": 50})

    def run(embeddings, hidden):
        joined = torch.cat([layer.input_layernorm(embeddings), layer.hidden_norm(hidden)], -1)
        x = hidden + layer.self_attn(joined, **arguments(hidden))[0]
        x = x + layer.mlp(layer.post_attention_layernorm(x))
        return x, nn.functional.pad(head.lm_head(head.norm(x)), (17, 0), value=-torch.inf)

    def drafts(tokens):
        states = _hidden_states(model, tokens)
        return _chain(model, tokens, head.fc(torch.cat([states[2], states[4], states[5]], -1)), run)

    return root / "head", drafts


def medusa(root):
    model = _save_model(root / "model", llama_config())
    blocks = ([nn.ModuleDict({"linear": nn.Linear(64, 64)}), nn.Linear(64, 300, bias=False)] for _ in range(4))
    heads = _randomize(nn.ModuleList(map(nn.ModuleList, blocks)), 1)
    for _, last in heads:
        _with_few_tokens(last)
    _save_head(root / "head", heads.state_dict(), {"medusa_num_heads": 4, "medusa_num_layers": 1}, "medusa_lm_head.pt")

    def drafts(tokens):
        hidden = _hidden_states(model, tokens)[-1][0, -1]
        return torch.stack([last(hidden + nn.functional.silu(block.linear(hidden))) for block, last in heads[:3]])

    return root / "head", drafts
