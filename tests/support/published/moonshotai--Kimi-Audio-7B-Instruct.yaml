# No whole copy was found, so a key that is absent here may be published. Read in a public script that checks these
# values in the downloaded file.
architectures: [MoonshotKimiaForCausalLM]
hidden_size: 3584
intermediate_size: 18944
num_hidden_layers: 28
num_attention_heads: 28
num_key_value_heads: 4
max_position_embeddings: 8192
vocab_size: 168448
kimia_adaptor_input_dim: 5120
kimia_audio_output_vocab: 16896
kimia_mimo_audiodelaytokens: 6
kimia_mimo_layers: 6
kimia_mimo_transformer_from_layer_index: 21
kimia_text_output_vocab: 152064
kimia_token_offset: 152064
torch_dtype: bfloat16
