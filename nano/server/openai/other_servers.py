"""The parameters that clients of llama.cpp, Ollama, LM Studio and vLLM add to a chat or a completion."""

from typing import Any

IGNORED = (
    # These choose how a server keeps and runs its model.
    *("keep_alive", "ttl", "num_ctx", "num_batch", "num_gpu", "main_gpu", "num_thread", "use_mmap", "use_mlock"),
    *("numa", "low_vram", "f16_kv", "logits_all"),
    *("cache_prompt", "n_cache_reuse", "id_slot", "slot_id", "backend_sampling", "priority"),
    *("draft_model", "speculative.n_max", "speculative.n_min", "speculative.p_min"),
    # These name a request, or ask for reports beside the reply.
    *("request_id", "session_id", "chat_id", "timings_per_token", "return_progress", "sse_ping_interval", "verbose"),
    # This lets a later request end the reply's thinking, by a route that nano does not have.
    "reasoning_control",
    # These matter only when a server drops part of a prompt, which nano never does.
    *("n_keep", "num_keep", "n_discard", "truncation_side"),
    # These tune something that OFF_VALUES accepts only when it is off.
    *("mirostat_tau", "mirostat_eta", "dynatemp_exponent", "xtc_threshold", "adaptive_decay", "early_stopping"),
    *("dry_base", "dry_allowed_length", "dry_penalty_last_n", "dry_sequence_breakers", "length_penalty"),
    *("grammar_lazy", "grammar_triggers", "guided_decoding_backend"),
)
"""The parameters that cannot change a reply."""

_USUAL_SAMPLERS = ["penalties", "dry", "top_n_sigma", "top_k", "typ_p", "top_p", "min_p", "xtc", "temperature"]

OFF_VALUES: dict[str, tuple[Any, ...]] = {
    "adaptive_target": (-1,),
    "allowed_token_ids": (),
    "bad_words": ([],),
    "cache_salt": (),
    "dry_multiplier": (0,),
    "dynatemp_range": (0,),
    "format": ("",),
    "grammar": ("",),
    "guided_choice": ([],),
    "guided_grammar": ("",),
    "guided_json": (),
    "guided_regex": ("",),
    "ignore_eos": (False,),
    "image_data": ([],),
    "include_stop_str_in_output": (False,),
    "json_schema": (),
    "kv_transfer_params": ({},),
    "logit_bias": ({}, []),
    "logprob_token_ids": (),
    "lora": ([],),
    "min_keep": (0, 1),
    "min_tokens": (0,),
    "mirostat": (0,),
    "n_indent": (0,),
    "n_probs": (0,),
    "post_sampling_probs": (False,),
    "prompt_logprobs": (),
    "raw": (False,),
    "repetition_detection": (),
    "response_fields": ([],),
    "return_prompt_text": (False,),
    "return_token_ids": (False,),
    "return_token_offsets": (False,),
    "return_tokens": (False,),
    "return_tokens_as_token_ids": (False,),
    "samplers": ([], "", _USUAL_SAMPLERS, ";".join(_USUAL_SAMPLERS), "edskypmxt", "edkypmxt"),
    "skip_special_tokens": (True,),
    "spaces_between_special_tokens": (True, False),
    "stop_token_ids": ([],),
    "structured_outputs": ({},),
    "t_max_predict_ms": (0, -1),
    "tfs_z": (1,),
    "top_a": (0,),
    "top_n_sigma": (-1, 0),
    "truncate_prompt_tokens": (),
    "typ_p": (1,),
    "typical_p": (1,),
    "use_beam_search": (False,),
    "vllm_xargs": ({},),
    "vocab_only": (False,),
    "watermarking": (False,),
    "xtc_probability": (0,),
}
"""The parameters that nano does not implement, each with the values that ask for nothing."""

CHAT_OFF_VALUES: dict[str, tuple[Any, ...]] = {
    "add_generation_prompt": (True,),
    "add_special_tokens": (False,),
    "best_of": (1,),
    "chat_template": (),
    "continue_final_message": (False,),
    "documents": ([],),
    "echo": (False,),
    "include_reasoning": (True,),
    "media_io_kwargs": ({},),
    "mm_processor_kwargs": ({},),
    "reasoning_budget": (-1,),
    "reasoning_budget_tokens": (-1,),
    "reasoning_format": ("auto", "deepseek"),
    "thinking_token_budget": (-1,),
}

PENALTY_SCOPE: dict[str, Any] = {"repeat_last_n": -1, "penalize_newline": True, "penalize_nl": True}
"""The parameters that say which tokens the repetition penalty covers, each with its value for all, as in nano."""

_USE_FORMAT = "Use a chat's response_format."
ALTERNATIVES = {
    **dict.fromkeys(("format", "grammar", "json_schema", "structured_outputs"), _USE_FORMAT),
    **dict.fromkeys(("guided_choice", "guided_grammar", "guided_json", "guided_regex"), _USE_FORMAT),
    "chat_template": "Start the server with --chat-template.",
    "images": "Send each picture as an image_url part of the content.",
    "mm_processor_kwargs": "Leave it out. A picture's size is set by its detail, or by --image-detail.",
    "n_probs": "Use logprobs.",
    "video_url": "Send some of the video's frames as image_url parts.",
}
"""What to do in place of a parameter that is refused."""

SYNONYMS = {
    "enable_thinking": "think",
    "n_cmpl": "n",
    "n_predict": "max_tokens",
    "num_predict": "max_tokens",
    "repeat_penalty": "repetition_penalty",
}
"""Other servers' names for parameters that nano has."""

UNSET_VALUES: dict[str, tuple[Any, ...]] = {
    "max_completion_tokens": (-1,),
    "model": ("",),
    "reasoning_effort": ("",),
    "response_format": ({},),
    "seed": (-1,),
    "stop": ("",),
    "tool_choice": ("",),
}
"""The values that mean the same as leaving a parameter out."""
