"""Downloads the tests' language model, and writes it in llama.cpp's GGUF format.

Usage: convert_model.py OUTPUT_FILE
"""

import json
import sys
import tempfile
from pathlib import Path

import gguf
import numpy
import safetensors
from huggingface_hub import snapshot_download

MODEL_ID = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL_FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]


def write_hyperparameters(writer: gguf.GGUFWriter, config: dict) -> None:
    setters = {
        "hidden_size": writer.add_embedding_length,
        "intermediate_size": writer.add_feed_forward_length,
        "max_position_embeddings": writer.add_context_length,
        "num_attention_heads": writer.add_head_count,
        "num_hidden_layers": writer.add_block_count,
        "num_key_value_heads": writer.add_head_count_kv,
        "rms_norm_eps": writer.add_layer_norm_rms_eps,
        "rope_theta": writer.add_rope_freq_base,
    }
    for key, set_value in setters.items():
        set_value(config[key])


def write_tokenizer(writer: gguf.GGUFWriter, directory: Path) -> None:
    tokenizer = json.loads((directory / "tokenizer.json").read_bytes())
    tokens_by_id = {id: token for token, id in tokenizer["model"]["vocab"].items()}
    token_types = [gguf.TokenType.NORMAL] * len(tokens_by_id)
    for added_token in tokenizer["added_tokens"]:
        token_types[added_token["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([tokens_by_id[id] for id in range(len(tokens_by_id))])
    writer.add_token_types(token_types)
    gguf.SpecialVocab(directory, load_merges=True).add_to_gguf(writer)


def decode_bfloat16(tensor: dict) -> numpy.ndarray:
    """A bfloat16 value is the upper half of a float32 value."""
    if tensor["dtype"] != "BF16":
        raise ValueError(f"expected the dtype BF16, got {tensor['dtype']}")
    bits = numpy.frombuffer(tensor["data"], "<u2").astype(numpy.uint32) << 16
    return bits.view(numpy.float32).reshape(tensor["shape"])


def interleave_rotary_rows(matrix: numpy.ndarray, head_size: int) -> numpy.ndarray:
    """In each head, the checkpoint pairs row i with i + head_size / 2, and llama.cpp with i + 1."""
    half = head_size // 2
    order = [
        start + offset + index
        for start in range(0, len(matrix), head_size)
        for index in range(half)
        for offset in (0, half)
    ]
    return matrix[order]


def write_weights(writer: gguf.GGUFWriter, directory: Path, config: dict) -> None:
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, tensor in safetensors.deserialize((directory / "model.safetensors").read_bytes()):
        weights = decode_bfloat16(tensor)
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = interleave_rotary_rows(weights, head_size)
        if weights.ndim > 1:  # llama.cpp requires float32 for the normalization vectors
            weights = weights.astype(numpy.float16)
        writer.add_tensor(names[name.removesuffix(".weight")] + ".weight", weights)


def convert_model(output_file: Path) -> None:
    with tempfile.TemporaryDirectory(dir=output_file.parent) as name:
        directory = Path(snapshot_download(MODEL_ID, local_dir=name, allow_patterns=MODEL_FILES))
        config = json.loads((directory / "config.json").read_bytes())
        writer = gguf.GGUFWriter(directory / output_file.name, "llama")
        write_hyperparameters(writer, config)
        write_tokenizer(writer, directory)
        write_weights(writer, directory, config)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        (directory / output_file.name).replace(output_file)


if __name__ == "__main__":
    convert_model(Path(sys.argv[1]))
