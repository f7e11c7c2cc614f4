add_library(checkpoint-fixture OBJECT fixture.c)
target_include_directories(checkpoint-fixture PRIVATE ..)
target_compile_definitions(checkpoint-fixture PUBLIC _XOPEN_SOURCE=700)
target_link_libraries(checkpoint-fixture PRIVATE vkmoe-internal PkgConfig::CHECK)

foreach(topic config folder gguf golden layouts tokens whole)
  vkmoe_add_test(checkpoint-${topic} "checkpoint-fixture;vkmoe-checkpoint;vkmoe-util;vkmoe-model" ${topic}.c)
endforeach()
target_compile_definitions(test-checkpoint-golden PRIVATE CASES="${PROJECT_SOURCE_DIR}/tests/cases")

# It needs the linker's --wrap, and glibc's count of the heap.
include(CheckSymbolExists)
check_symbol_exists(mallinfo2 malloc.h HAVE_MALLINFO2)
if(HAVE_MALLINFO2)
  vkmoe_add_test(checkpoint-allocations "checkpoint-fixture;vkmoe-static;json-c::json-c" allocations.c)
  set(calls new_object new_array_ext new_boolean new_double new_int new_int64 new_uint64 new_string
    array_add object_add to_json_string_ext)
  list(TRANSFORM calls PREPEND json_object_)
  foreach(call ${calls} json_tokener_new malloc calloc realloc realpath fopen fdopen opendir mmap munmap)
    target_link_options(test-checkpoint-allocations PRIVATE LINKER:--wrap=${call})
  endforeach()
  set_tests_properties(checkpoint-allocations PROPERTIES
    ENVIRONMENT GLIBC_TUNABLES=glibc.malloc.tcache_count=0)
endif()
