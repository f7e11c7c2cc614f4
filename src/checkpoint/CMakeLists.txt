add_library(vkmoe-checkpoint OBJECT
  block.c checkpoint.c config.c config_whole.c families.c folder.c gguf.c gguf_outline.c
  gguf_parts.c gguf_whole.c ids.c latent.c layer.c npy.c outline.c quantization.c safetensors.c
  stack.c store.c tensor.c tokens.c whole.c)
target_link_libraries(vkmoe-checkpoint PUBLIC json-c::json-c)
