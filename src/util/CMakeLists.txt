add_library(vkmoe-util OBJECT file.c file_write.c json.c mapping.c platform.c text.c)
target_link_libraries(vkmoe-util PUBLIC json-c::json-c)
