"""NanoLLM's own vision models, VILA 1.5 and LLaVA in its authors' format, and tokenizers from sentencepiece."""

import shutil

import pytest
import sentencepiece
import torch
import transformers
from huggingface_hub import snapshot_download
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from tokenizers import Tokenizer

from nano import ChatHistory, NanoError, NanoLLM
from nano.builder.tokenizer import read_stored_tokenizer
from tests.support.checkpoints import edit_json
from tests.support.encoders import FLAN_T5
from tests.support.hub import stand_in_hub
from tests.support.oracle import relative_error
from tests.support.original_llava import LIKE_LLAMA, tiny_original_llava, tiny_vila, train_sentencepiece

OPENING = (
    "A chat between a curious {0} and an artificial intelligence assistant. "
    "The assistant gives helpful, detailed, and polite answers to the {0}'s questions. USER: "
)
TEXTS = st.text(st.sampled_from("the robot  sees a door.\n\t12,É猫🙂ﬁ"), max_size=40)


def around_the_picture(folder, person):
    """Returns the ids before the picture and after it. The authors' code tokenizes each side as a text of its own."""
    pieces = sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model"))
    return [1, *pieces.encode(OPENING.format(person))], pieces.encode("\nWhat is this? ASSISTANT:")


def logits_about(model, picture, before, after):
    history = ChatHistory(model)
    history.append("user", image=picture, text="What is this?")
    assert [key for key in history.rows().keys if key >= 0] == before + after
    return model.logits(history.embed_chat()[0])


def test_llava_fetches_the_tower_that_it_names_and_pads_its_pictures(tmp_path, monkeypatch, cat):
    reference = tiny_original_llava(tmp_path / "llava", tmp_path / "clip", "owner/clip")
    before, after = around_the_picture(tmp_path / "llava", "human")
    picture = cat.resize((30, 18))
    processor = transformers.CLIPImageProcessorPil.from_pretrained(tmp_path / "clip")
    square = Image.new("RGB", (30, 30), tuple(int(255 * mean) for mean in processor.image_mean))
    square.paste(picture, (0, 6))
    pixels = processor(square, return_tensors="pt")["pixel_values"].double()
    expected = reference(torch.tensor([before + [0] * 25 + after]), pixel_values=pixels).logits[0].numpy()
    with stand_in_hub(tmp_path, monkeypatch) as hub:
        hub.repositories |= {"owner/llava": tmp_path / "llava", "owner/clip": tmp_path / "clip"}
        with NanoLLM("owner/llava", quantization="q0f16") as model:
            assert relative_error(logits_about(model, picture, before, after), expected) < 3e-3


def test_vila_from_its_three_folders(tmp_path, monkeypatch, cat):
    decoder, encode = tiny_vila(tmp_path / "vila")
    before, after = around_the_picture(tmp_path / "vila" / "llm", "user")
    processor = transformers.SiglipImageProcessorPil.from_pretrained(tmp_path / "vila" / "vision_tower")
    with torch.no_grad():
        embed = decoder.get_input_embeddings()
        rows = encode(processor(cat, return_tensors="pt")["pixel_values"])
        embeddings = torch.cat([embed(torch.tensor(before)), rows, embed(torch.tensor(after))])
        expected = decoder(inputs_embeds=embeddings[None]).logits[0].numpy()
    with stand_in_hub(tmp_path, monkeypatch) as hub:
        hub.repositories["owner/vila"] = tmp_path / "vila"
        for quantization, tolerance in (("q0f16", 3e-3), (None, 0.1)):
            with NanoLLM("owner/vila", quantization=quantization) as model:
                assert relative_error(logits_about(model, cat, before, after), expected) < tolerance
        edit_json(tmp_path / "vila" / "config.json", s2=True)
        hub.repositories["owner/other"] = tmp_path / "vila"
        with pytest.raises(NanoError, match=r"does not implement s2=True.*VILA1\.5-3b"):
            NanoLLM("owner/other")
        assert not [name for name in hub.downloaded if name.startswith("owner/other") and "safetensors" in name]


@pytest.mark.parametrize(
    "settings", [LIKE_LLAMA, LIKE_LLAMA | {"user_defined_symbols": ["12", "door"]}, {"model_type": "unigram"}]
)
def test_a_converted_tokenizer_gives_the_ids_of_sentencepiece(tmp_path, settings):
    pieces = train_sentencepiece(tmp_path, **settings)
    tokenizer = Tokenizer.from_str(read_stored_tokenizer(tmp_path).to_str())

    @given(TEXTS)
    def check(text):
        ids = tokenizer.encode(text, add_special_tokens=False).ids
        assert ids == pieces.encode(text)
        assert 0 in ids or tokenizer.decode(ids) == pieces.decode(ids)

    check()


def test_t5s_real_sentencepiece_model_gives_the_ids_of_its_tokenizer_json(tmp_path):
    folder = snapshot_download(FLAN_T5, allow_patterns=["spiece.model", "tokenizer*.json"])
    for name in ("spiece.model", "tokenizer_config.json"):
        shutil.copy(f"{folder}/{name}", tmp_path)
    text = "Translate: Zürich's café opens at 9:30, ﬁne?<extra_id_3> 猫 stays."
    expected = Tokenizer.from_file(f"{folder}/tokenizer.json").encode(text).ids
    assert read_stored_tokenizer(tmp_path).encode(text).ids == expected


def test_a_pointer_of_git_lfs_is_named_as_the_cause(tmp_path):
    (tmp_path / "tokenizer.model").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(NanoError, match="git lfs pull"):
        read_stored_tokenizer(tmp_path)
