function(add_program_test topic program)
  add_test(NAME cli-${topic} COMMAND Python3::Interpreter -B -m unittest test_${topic}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(cli-${topic} PROPERTIES ENVIRONMENT VKMOE_PROGRAM=$<TARGET_FILE:${program}>)
endfunction()

foreach(topic usage devices inspect run bench tune spread cases paths full_size whole)
  add_program_test(${topic} vkmoe-program)
endforeach()
if(TARGET example-generate)
  set_property(TEST cli-whole APPEND PROPERTY ENVIRONMENT VKMOE_EXAMPLE=$<TARGET_FILE:example-generate>)
endif()

# Apple's linker has no --wrap.
if(NOT APPLE)
  add_executable(test-cli-planted planted_fault.c $<TARGET_OBJECTS:vkmoe-program>)
  add_dependencies(test-cli-planted vkmoe-program)
  target_link_libraries(test-cli-planted PRIVATE vkmoe-program-parts vkmoe-static)
  foreach(call layer_load layer_run model_feed devices_list device_get_info device_get_room
      device_measure)
    target_link_options(test-cli-planted PRIVATE LINKER:--wrap=vkmoe_${call})
  endforeach()
  add_program_test(planted test-cli-planted)
endif()

vkmoe_add_test(cli-bench-rules "vkmoe-model;vkmoe-program-parts" bench_rules.c scripted_device.c)
vkmoe_add_test(cli-tune-rules "vkmoe-model;vkmoe-program-parts" tune_rules.c)
