foreach(topic usage devices inspect run bench cases paths full_size)
  add_test(NAME cli-${topic} COMMAND Python3::Interpreter -B -m unittest test_${topic}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(cli-${topic} PROPERTIES
    ENVIRONMENT VKMOE_PROGRAM=$<TARGET_FILE:vkmoe-program>)
endforeach()

set(program ${PROJECT_SOURCE_DIR}/tools/vkmoe)
vkmoe_add_test(cli-bench-rules vkmoe-model bench_rules.c scripted_device.c
  ${program}/batch.c ${program}/bench_chain.c ${program}/bench_measure.c ${program}/bench_samples.c
  ${program}/bench_shapes.c ${program}/describe.c ${program}/output.c ${program}/progress.c
  ${program}/system.c)
target_include_directories(test-cli-bench-rules PRIVATE ${program})
target_link_libraries(test-cli-bench-rules PRIVATE json-c::json-c)
