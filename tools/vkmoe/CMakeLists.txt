add_executable(vkmoe-program
  main.c option_values.c options.c output.c progress.c stopping.c system.c
  batch.c describe.c device_options.c layer_report.c median.c overwrite.c placement_report.c
  precision_report.c devices.c inspect.c run.c
  bench.c bench_chain.c bench_measure.c bench_report.c bench_samples.c bench_shapes.c
  bench_engine.c bench_floor.c bench_skew.c bench_subjects.c bench_table.c
  selftest.c selftest_checks.c)
foreach(folder compare routing segment tune)
  add_subdirectory(${folder})
endforeach()
# Beyond the public API, it uses only compat/ and the file calls of checkpoint/.
target_include_directories(vkmoe-program PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(vkmoe-program PRIVATE vkmoe-static json-c::json-c)
# The generator expression keeps multi-configuration builds from adding a folder.
set_target_properties(vkmoe-program PROPERTIES OUTPUT_NAME vkmoe
  RUNTIME_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}>)

# The program without its main, for the programs beside it. As an archive, it gives only what they
# call and do not define.
add_library(vkmoe-program-parts STATIC EXCLUDE_FROM_ALL
  "$<FILTER:$<TARGET_OBJECTS:vkmoe-program>,EXCLUDE,/main\\.(c\\.)?o$>")
set_target_properties(vkmoe-program-parts PROPERTIES LINKER_LANGUAGE C)
add_dependencies(vkmoe-program-parts vkmoe-program)
target_include_directories(vkmoe-program-parts INTERFACE . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(vkmoe-program-parts INTERFACE vkmoe-static json-c::json-c)
