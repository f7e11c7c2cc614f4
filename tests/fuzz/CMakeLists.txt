# Apple's linker has no --wrap.
if(APPLE)
  return()
endif()

add_library(fuzz-targets OBJECT disk.c model.c results.c targets.c tokens.c tuning.c)
target_link_libraries(fuzz-targets PUBLIC vkmoe-program-parts vkmoe-static vkmoe-internal json-c::json-c)
target_link_options(fuzz-targets INTERFACE LINKER:--wrap=vkmoe_file_write)
foreach(call classify create create_folder evict list map remove replace resolve sync unmap)
  target_link_options(fuzz-targets INTERFACE LINKER:--wrap=vkmoe_platform_${call})
endforeach()

# Only tools/fuzz builds this, with clang.
add_executable(fuzzer EXCLUDE_FROM_ALL libfuzzer.c)
target_link_libraries(fuzzer PRIVATE fuzz-targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)

add_executable(test-fuzz-replay replay.c)
target_link_libraries(test-fuzz-replay PRIVATE fuzz-targets)
add_test(NAME fuzz-corpus COMMAND Python3::Interpreter -B -m unittest test_corpus
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_property(TEST fuzz-corpus PROPERTY ENVIRONMENT VKMOE_PROGRAM=$<TARGET_FILE:test-fuzz-replay>
  PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli:${PROJECT_SOURCE_DIR}/tests/compare)

find_package(Threads REQUIRED)
add_executable(test-fuzz-mishaps mishaps.c $<TARGET_OBJECTS:vkmoe-program>)
add_dependencies(test-fuzz-mishaps vkmoe-program)
target_link_libraries(test-fuzz-mishaps PRIVATE vkmoe-program-parts vkmoe-static vkmoe-internal
  Threads::Threads)
target_link_options(test-fuzz-mishaps PRIVATE
  LINKER:--wrap=vkmoe_platform_sync,--wrap=vkmoe_weights_validate)

foreach(topic hostile ordinary written)
  add_test(NAME files-${topic} COMMAND Python3::Interpreter -B -m unittest test_files_${topic}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests/cli)
  set_property(TEST files-${topic} PROPERTY ENVIRONMENT VKMOE_PROGRAM=$<TARGET_FILE:test-fuzz-mishaps>
    PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/compare)
endforeach()
