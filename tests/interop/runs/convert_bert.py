"""Downloads a BERT embedding model and writes it as GGUF.

Usage: convert_bert.py REPOSITORY REVISION OUTPUT
"""

import json
import sys
import tempfile
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file


def spelling(token: str) -> str:
    """WordPiece marks the pieces inside a word, and llama.cpp those that start one."""
    if token.startswith("[") and token.endswith("]"):
        return token
    return token[2:] if token.startswith("##") else "\u2581" + token


def describe(writer: gguf.GGUFWriter, config: dict, tokenizer: dict) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)

    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("bert")
    writer.add_token_list([spelling(token) for token in tokens])
    writer.add_token_types(
        [kinds.CONTROL if token in special else kinds.NORMAL for token in tokens]
    )
    writer.add_token_type_count(config["type_vocab_size"])
    writer.add_bos_token_id(ids["[CLS]"])
    writer.add_eos_token_id(ids["[SEP]"])
    writer.add_sep_token_id(ids["[SEP]"])
    writer.add_unk_token_id(ids["[UNK]"])
    writer.add_pad_token_id(ids["[PAD]"])


def convert(repository: str, revision: str, output: str, scratch: str) -> None:
    def fetch(name: str) -> Path:
        return Path(
            hf_hub_download(repository, name, revision=revision, cache_dir=scratch)
        )

    config = json.loads(fetch("config.json").read_bytes())
    writer = gguf.GGUFWriter(output, "bert")
    describe(writer, config, json.loads(fetch("tokenizer.json").read_bytes()))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    for name, weights in load_file(fetch("model.safetensors")).items():
        if name.startswith("pooler.") or name.endswith("position_ids"):
            continue
        stored = weights.astype(np.float16) if "encoder." in name else weights
        writer.add_tensor(
            names.get_name(name, try_suffixes=(".weight", ".bias")),
            stored if weights.ndim == 2 else weights,
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        convert(*sys.argv[1:], directory)
