add_library(vkmoe-segment OBJECT
  convert.c cut.c new_folder.c rules.c segment.c segmenter.c stream.c write_config.c write_gguf.c
  write_side_files.c write_weights.c)
target_link_libraries(vkmoe-segment PUBLIC json-c::json-c)
