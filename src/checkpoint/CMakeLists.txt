add_library(vkmoe-checkpoint OBJECT
  block.c checkpoint.c config.c defaults.c families.c file.c file_write.c folder.c gguf.c gguf_outline.c
  gguf_parts.c json.c layer.c npy.c outline.c platform.c quantization.c replacing.c results.c
  mapping.c safetensors.c stack.c store.c tensor.c text.c tokens.c)
target_link_libraries(vkmoe-checkpoint PUBLIC json-c::json-c)
