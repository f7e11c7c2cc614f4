pkg_check_modules(CHECK REQUIRED IMPORTED_TARGET check)
find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)

# vkmoe_add_test(NAME LIBRARY SOURCE...): a Check program. One source defines test_suite().
function(vkmoe_add_test name library)
  add_executable(test-${name} ${PROJECT_SOURCE_DIR}/tests/support/main.c ${ARGN})
  target_include_directories(test-${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(test-${name} PRIVATE ${library} vkmoe-internal PkgConfig::CHECK)
  add_test(NAME ${name} COMMAND test-${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

add_subdirectory(model)
add_subdirectory(checkpoint)
add_subdirectory(gpu)
add_subdirectory(cli)
add_subdirectory(cross)
