# vkmoe_embed_shaders(SOURCES TABLE FRAGMENTS SHADER:BUILDS...) compiles shaders to SPIR-V, and sets
# SOURCES to the files that define the vkmoe_shader_table named TABLE. FRAGMENTS is the folder with
# fragments.glsl.
function(vkmoe_embed_shaders sources table fragments)
  set(from ${PROJECT_SOURCE_DIR}/shaders)
  set(to ${CMAKE_CURRENT_BINARY_DIR}/generated/${table})
  file(GLOB_RECURSE includes ${from}/*.h ${from}/*.glsl ${fragments}/*.glsl)
  list(APPEND includes ${PROJECT_SOURCE_DIR}/include/vkmoe/tables.h)
  set(files ${to}/table.c)
  set(arrays "")
  set(entries "")
  foreach(shader_and_builds ${ARGN})
    string(REGEX REPLACE "[:,]" ";" builds ${shader_and_builds})
    list(POP_FRONT builds shader)
    file(GLOB_RECURSE source ${from}/${shader}.comp)
    foreach(build ${builds})
      string(SUBSTRING ${build} 0 1 arithmetic)
      string(SUBSTRING ${build} 1 1 subgroups)
      set(name ${shader}_${build})
      add_custom_command(OUTPUT ${to}/${name}.inc
        COMMAND ${VKMOE_GLSLANG} --quiet --target-env vulkan1.2 -x -DARITHMETIC=${arithmetic}
          -DSUBGROUPS=${subgroups} -I${from} -I${fragments} -I${PROJECT_SOURCE_DIR}/include
          ${source} -o ${to}/${name}.inc
        DEPENDS ${source} ${includes} VERBATIM)
      list(APPEND files ${to}/${name}.inc)
      string(APPEND arrays "static const uint32_t ${name}[] = {\n#include \"${name}.inc\"\n};\n")
      string(APPEND entries
        "  [VKMOE_SHADER_${shader}][${arithmetic}][${subgroups}] = {${name}, sizeof ${name}},\n")
    endforeach()
  endforeach()
  file(CONFIGURE OUTPUT ${to}/table.c CONTENT
    "#include \"gpu/kernel.h\"\n${arrays}const vkmoe_shader_table ${table} = {{\n${entries}}};\n")
  set(${sources} ${files} PARENT_SCOPE)
endfunction()
