vkmoe_add_test(placement-tables vkmoe-static test_tables.c)
vkmoe_add_test(placement-devices test-rig members.c test_devices.c
  memory.c adapting.c sharding.c failures.c)
vkmoe_add_test(placement-golden test-rig members.c test_golden.c)
target_link_libraries(test-placement-golden PRIVATE json-c::json-c)
target_compile_definitions(test-placement-golden PRIVATE CASES="${PROJECT_SOURCE_DIR}/tests/cases")
set_tests_properties(placement-devices placement-golden PROPERTIES
  ENVIRONMENT VK_KHRONOS_VALIDATION_VALIDATE_SYNC=true)

set(environment PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli)
# Apple's linker has no --wrap, and other MPIs start their ranks with other options.
if(TARGET vkmoe-mpi AND NOT APPLE AND MPI_C_LIBRARIES MATCHES "openmpi")
  add_executable(test-placement-ranks ../support/main.c test_ranks.c)
  target_include_directories(test-placement-ranks PRIVATE ..)
  target_link_libraries(test-placement-ranks PRIVATE vkmoe-mpi PkgConfig::CHECK)
  add_executable(test-placement-planted planted_rank.c $<TARGET_OBJECTS:vkmoe-mpi-program>)
  add_dependencies(test-placement-planted vkmoe-mpi-program)
  target_link_libraries(test-placement-planted PRIVATE vkmoe-program-parts vkmoe-mpi-static
    vkmoe-internal)
  target_link_options(test-placement-planted PRIVATE LINKER:--wrap=vkmoe_layer_run)
  list(APPEND environment VKMOE_MPIRUN=${MPIEXEC_EXECUTABLE}
    VKMOE_PROGRAM=$<TARGET_FILE:vkmoe-mpi-program>
    VKMOE_SINGLE=$<TARGET_FILE:vkmoe-program>
    VKMOE_PLANTED=$<TARGET_FILE:test-placement-planted>
    VKMOE_RANKS_TEST=$<TARGET_FILE:test-placement-ranks>
    VKMOE_FAULTS_TEST=$<$<TARGET_EXISTS:test-faults-ranks>:$<TARGET_FILE:test-faults-ranks>>)
endif()
add_test(NAME placement-mpi COMMAND Python3::Interpreter -B -m unittest test_mpi
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(placement-mpi PROPERTIES ENVIRONMENT "${environment}"
  SKIP_REGULAR_EXPRESSION "OK \\(skipped=")
vkmoe_add_test(placement-sizing vkmoe-static test_sizing.c)
target_compile_definitions(test-placement-sizing PRIVATE
  PAGE="${PROJECT_SOURCE_DIR}/docs/placement.md")
