# The program without its main. As an archive, it gives the other programs and the tests only what
# they call and do not define. Each of them links the one library that it needs.
file(GLOB sources CONFIGURE_DEPENDS */*.c)
add_library(vkmoe-program-parts STATIC ${sources})
# Of src/, only util/ may be included.
target_include_directories(vkmoe-program-parts PUBLIC . ${PROJECT_SOURCE_DIR}/include
  ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(vkmoe-program-parts PUBLIC json-c::json-c ${math_library})

add_executable(vkmoe-program main.c)
target_link_libraries(vkmoe-program PRIVATE vkmoe-program-parts vkmoe-static)
# The generator expression keeps multi-configuration builds from adding a folder.
set_target_properties(vkmoe-program PROPERTIES OUTPUT_NAME vkmoe
  RUNTIME_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}>)
