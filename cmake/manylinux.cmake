# For tools/build-wheel: links the json-c of the conda environment VKMOE_WHEEL_ROOT into the wheel.
add_library(json-c::json-c STATIC IMPORTED)
set_target_properties(json-c::json-c PROPERTIES
  IMPORTED_LOCATION ${VKMOE_WHEEL_ROOT}/lib/libjson-c.a
  INTERFACE_INCLUDE_DIRECTORIES ${VKMOE_WHEEL_ROOT}/include/json-c)
# Another json-c in the same process must not take the place of this one.
add_link_options(LINKER:--exclude-libs,libjson-c.a)
install(FILES ${VKMOE_WHEEL_ROOT}/json-c.licence DESTINATION ${SKBUILD_METADATA_DIR}/licenses/json-c
  RENAME LICENSE)
# conda-forge's own specs would add the environment's folder to the run path.
add_link_options(-specs=builtin.specs)
