# The compiled parts of the wheel: the extension, with the library inside, and the program.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.SABIModule)
file(GLOB sources CONFIGURE_DEPENDS native/*.c)
python_add_library(vkmoe-python MODULE USE_SABI 3.11 WITH_SOABI ${sources})
# Of src/, only util/ may be included.
target_include_directories(vkmoe-python PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(vkmoe-python PRIVATE vkmoe-static)
set_target_properties(vkmoe-python PROPERTIES OUTPUT_NAME _native)
install(TARGETS vkmoe-python DESTINATION vkmoe)
if(VKMOE_PROGRAM)
  add_dependencies(vkmoe-python vkmoe-program)
  install(TARGETS vkmoe-program DESTINATION ${SKBUILD_SCRIPTS_DIR})
endif()
