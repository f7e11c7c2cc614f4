# The compiled parts of the wheel: the extension, with the library inside, and the program.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.SABIModule)
python_add_library(vkmoe-python MODULE USE_SABI 3.11 WITH_SOABI
  native/ablation.c native/arrays.c native/balance.c native/batch.c native/checkpoint.c
  native/description.c native/device.c native/layer.c native/module.c native/placement.c
  native/progress.c native/segment.c native/watch.c native/weights.c)
target_link_libraries(vkmoe-python PRIVATE vkmoe-static)
set_target_properties(vkmoe-python PROPERTIES OUTPUT_NAME _native)
install(TARGETS vkmoe-python DESTINATION vkmoe)
if(VKMOE_PROGRAM)
  add_dependencies(vkmoe-python vkmoe-program)
  install(TARGETS vkmoe-program DESTINATION ${SKBUILD_SCRIPTS_DIR})
endif()
