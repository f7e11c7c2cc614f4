add_library(vkmoe-checkpoint OBJECT
  block.c checkpoint.c config.c families.c folder.c gguf.c gguf_outline.c gguf_parts.c layer.c
  npy.c outline.c quantization.c safetensors.c stack.c store.c tensor.c tokens.c ids.c)
target_link_libraries(vkmoe-checkpoint PUBLIC json-c::json-c)
