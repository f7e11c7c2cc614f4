# Not tests of their own: tools/cross-compile runs them on drivers for cards that are not there.
add_executable(suite ${PROJECT_SOURCE_DIR}/tools/cross/suite.c)
add_executable(pipeline-time pipeline_time.c)
foreach(program suite pipeline-time)
  target_link_libraries(${program} PRIVATE vkmoe-static vkmoe-internal)
endforeach()
