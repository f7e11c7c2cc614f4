add_test(NAME docs COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_docs.py)

# These programs stand for an engine: they link to the Vulkan loader and see public headers only.
find_library(VKMOE_VULKAN_LOADER NAMES vulkan libvulkan.so.1 HINTS ENV VULKAN_SDK PATH_SUFFIXES lib
  REQUIRED)
find_package(Threads REQUIRED)
add_library(test-engine OBJECT engine.c spy.c)
target_include_directories(test-engine PUBLIC
  ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/include)
target_include_directories(test-engine SYSTEM PUBLIC ${VKMOE_VULKAN_INCLUDE})
target_link_libraries(test-engine PUBLIC ${VKMOE_VULKAN_LOADER})

add_library(test-fixture OBJECT fixture.c hazards.c ${PROJECT_SOURCE_DIR}/tests/support/main.c)
target_link_libraries(test-fixture PUBLIC test-engine PkgConfig::CHECK)

# add_host_test(NAME LIBRARY...)
function(add_host_test name)
  add_executable(test-host-${name} test_${name}.c)
  target_link_libraries(test-host-${name} PRIVATE test-engine test-fixture ${ARGN})
  add_test(NAME host-${name} COMMAND test-host-${name})
  set_tests_properties(host-${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

add_host_test(minimal vkmoe-core)
add_host_test(frames vkmoe-core Threads::Threads)
add_host_test(barriers vkmoe-core)
add_test(NAME host-barriers-matrix COMMAND test-host-barriers)
set_tests_properties(host-barriers-matrix PROPERTIES SKIP_RETURN_CODE 77
  ENVIRONMENT VKMOE_TEST_VARIANT=matrix)
add_host_test(model vkmoe-core m)
target_sources(test-host-model PRIVATE ../model/models.c)
set_tests_properties(host-model PROPERTIES
  ENVIRONMENT "GALLIVM_PERF=nopt;VK_KHRONOS_VALIDATION_VALIDATE_SYNC=true")

# A copy of the core whose calls to the C heap go to ledger.c.
set(counted_core ${CMAKE_CURRENT_BINARY_DIR}/libvkmoe-core-counted.a)
add_custom_command(OUTPUT ${counted_core} DEPENDS vkmoe-core-static VERBATIM
  COMMAND ${CMAKE_OBJCOPY} --redefine-sym=malloc=ledger_malloc --redefine-sym=calloc=ledger_calloc
    --redefine-sym=realloc=ledger_realloc $<TARGET_FILE:vkmoe-core-static> ${counted_core})
add_host_test(calls ${counted_core} m)
target_sources(test-host-calls PRIVATE ledger.c ${counted_core})

add_executable(bench-record bench_record.c)
target_link_libraries(bench-record PRIVATE test-engine vkmoe-core)
