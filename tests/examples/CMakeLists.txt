function(add_skipped_test name needs)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "Skipped: this needs ${needs}")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
endfunction()

if(TARGET example-record)
  vkmoe_add_test(examples-small vkmoe small.c)
  add_dependencies(test-examples-small example-record example-runtime)
  target_include_directories(test-examples-small PRIVATE ${PROJECT_SOURCE_DIR}/examples)
  target_link_libraries(test-examples-small PRIVATE ${VKMOE_VULKAN_LOADER})
  # record.c calls the loader by its prototypes.
  target_compile_options(test-examples-small PRIVATE -UVK_NO_PROTOTYPES)
  target_compile_definitions(test-examples-small PRIVATE CASES="${PROJECT_SOURCE_DIR}/tests/cases"
    RECORD_PROGRAM="$<TARGET_FILE:example-record>" RUNTIME_PROGRAM="$<TARGET_FILE:example-runtime>")
else()
  add_skipped_test(examples-small "the Vulkan loader's library")
endif()

if(TARGET pixels)
  find_package(PNG REQUIRED)
  add_executable(pixels-judge judge.c)
  target_link_libraries(pixels-judge PRIVATE pixels-scene PNG::PNG)
endif()

# add_sample_test(NAME CLASS PROGRAM...): a class of test_pixels.py, on an X server of its own.
function(add_sample_test name class)
  if(NOT TARGET pixels)
    add_skipped_test(${name} "GLFW and libpng")
    return()
  endif()
  foreach(program xvfb-run xauth ${ARGN})
    find_program(path_of_${program} ${program} NO_CACHE)
    if(NOT path_of_${program})
      add_skipped_test(${name} ${program})
      return()
    endif()
  endforeach()
  add_test(NAME ${name} COMMAND xvfb-run -a ${Python3_EXECUTABLE} -B -m unittest test_pixels.${class}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  # Two xvfb-run that start together can pick the same display.
  set_tests_properties(${name} PROPERTIES RESOURCE_LOCK xvfb
    ENVIRONMENT "VKMOE_SAMPLE=$<TARGET_FILE:pixels>;VKMOE_JUDGE=$<TARGET_FILE:pixels-judge>")
endfunction()

add_sample_test(examples-pixels Unattended)
add_sample_test(examples-pixels-resized Resized xdotool)
