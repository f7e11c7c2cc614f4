add_library(vkmoe-segment OBJECT
  blocks.c convert.c cut.c plan.c rules.c segment.c side_files.c staging.c stream.c write_config.c
  write_folder.c write_gguf.c)
target_link_libraries(vkmoe-segment PUBLIC json-c::json-c)
