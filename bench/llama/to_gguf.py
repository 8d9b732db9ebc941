"""Writes a Llama in llama.cpp's format, without its tokenizer, since the peer takes ids."""

from pathlib import Path
from typing import Any

import torch


def write_gguf(model: Any, file: Path, kind: str) -> None:
    import gguf  # part of llama.cpp's source

    config = model.config
    part = file.with_suffix(".part")
    writer = gguf.GGUFWriter(part, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        tensor, stored = parameter.detach(), None
        if "q_proj" in name or "k_proj" in name:  # llama.cpp turns neighbouring pairs
            halves = tensor.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
            tensor = halves.transpose(1, 2).reshape(tensor.shape)
        if tensor.dim() == 1:
            tensor = tensor.float()
        elif kind == "f16":
            tensor = tensor.half()
        else:
            tensor, stored = tensor.bfloat16().view(torch.int16), gguf.GGMLQuantizationType.BF16
        own_name = names.get_name(name, try_suffixes=[".weight"])
        writer.add_tensor(own_name, tensor.numpy(), raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    part.rename(file)
