add_executable(test-segment-reference reference.c)
target_link_libraries(test-segment-reference PRIVATE vkmoe-static)

foreach(topic golden layouts output shared)
  add_test(NAME segment-${topic} COMMAND Python3::Interpreter -B -m unittest test_${topic}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_property(TEST segment-${topic} PROPERTY ENVIRONMENT
    PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli
    VKMOE_PROGRAM=$<TARGET_FILE:vkmoe-program>
    VKMOE_REFERENCE=$<TARGET_FILE:test-segment-reference>)
endforeach()

vkmoe_add_test(segment-calls "checkpoint-fixture;vkmoe-static" calls.c)
target_link_libraries(test-segment-calls PRIVATE json-c::json-c)

# It needs the linker's --wrap, and signals.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  vkmoe_add_test(segment-changes "checkpoint-fixture;vkmoe-static;json-c::json-c" changes.c)
  foreach(call matrix_row matrix_decode_row converter_run)
    target_link_options(test-segment-changes PRIVATE LINKER:--wrap=vkmoe_${call})
  endforeach()
endif()

vkmoe_add_test(segment-ladder "vkmoe-model;vkmoe-program-parts" ladder.c)
