# Not a test of its own: tools/cross-compile runs it on drivers for cards that are not there.
add_executable(compile-report compile_report.c)
target_link_libraries(compile-report PRIVATE vkmoe-static vkmoe-internal)
