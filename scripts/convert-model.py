"""Downloads a model of the Llama architecture, and writes it as GGUF with f16 weights, for `rocm-stack llama`.

    convert-model.py NAME OUTPUT

llama.cpp's own converter needs PyTorch, which is larger than everything else in that part.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download
from safetensors import deserialize

name, output = sys.argv[1:]
files = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
folder = Path(snapshot_download(name, allow_patterns=files, cache_dir="downloads/models"))
config = json.loads((folder / "config.json").read_text())
heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}

writer = gguf.GGUFWriter(output, "llama")
writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
writer.add_block_count(config["num_hidden_layers"])
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_head_count(heads["q_proj"])
writer.add_head_count_kv(heads["k_proj"])
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
writer.add_rope_freq_base(config["rope_theta"])

tokenizer = json.loads((folder / "tokenizer.json").read_text())
ids = tokenizer["model"]["vocab"]
special = {token["content"] for token in tokenizer["added_tokens"]}
tokens = sorted(ids, key=ids.get)
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list(tokens)
writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
for key, tensor in sorted(deserialize((folder / "model.safetensors").read_bytes())):
    # NumPy has no bf16, which is the upper half of an f32.
    assert tensor["dtype"] == "BF16", f"{key} is not bf16"
    values = (np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16).view(np.float32).reshape(tensor["shape"])
    if count := heads.get(key.split(".")[-2]):
        # The rotary embedding pairs the two halves of a head in these weights, and neighbouring rows in llama.cpp.
        values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
    # llama.cpp wants the weights of norms in f32.
    writer.add_tensor(names.get_name(key, [".weight"]), values.astype(np.float16) if values.ndim == 2 else values)

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
