# Each shader has a line such as "// Builds: f16 int8, with subgroups; matrix tile weights". It gives
# the arithmetics to build it in; "with", "without" or "with and without" subgroups; and its traits:
#   matrix   it uses matrix units, or in the arithmetic `dots` the dot products in their place
#   tile     a workgroup does one tile
#   weights  it decodes the format FORMAT_0
# vkmoe_read_shaders(BUILDS ROWS FILE...) sets BUILDS for vkmoe_embed_shaders, and ROWS to an
# X(name, traits) for each shader, built or not, so that kernel choice always compiles the same.
function(vkmoe_read_shaders builds_variable rows_variable)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  set(all_arithmetics f32 f16 int8 dots) # as in vkmoe_arithmetic
  set(builds "")
  set(rows "")
  foreach(file ${ARGN})
    get_filename_component(shader ${file} NAME_WE)
    file(READ ${file} text)
    if(NOT text MATCHES "// Builds: ([a-z0-9 ]+), (with|without|with and without) subgroups;?([a-z ]*)")
      message(FATAL_ERROR "${file} has no \"// Builds:\" line; see cmake/Shaders.cmake")
    endif()
    string(REPLACE " " ";" arithmetics ${CMAKE_MATCH_1})
    string(REPLACE " and " ";" subgroups ${CMAKE_MATCH_2})
    string(REPLACE " " " | VKMOE_TRAIT_" traits "0${CMAKE_MATCH_3}")
    string(APPEND rows " X(${shader}, ${traits})")
    if(traits MATCHES "matrix" AND NOT VKMOE_MATRIX_KERNELS)
      list(FILTER arithmetics INCLUDE REGEX dots)
    endif()
    foreach(arithmetic ${arithmetics})
      list(FIND all_arithmetics ${arithmetic} number)
      if("without" IN_LIST subgroups)
        list(APPEND builds ${shader}:${number}0)
      endif()
      if("with" IN_LIST subgroups)
        list(APPEND builds ${shader}:${number}1)
      endif()
    endforeach()
  endforeach()
  set(${builds_variable} ${builds} PARENT_SCOPE)
  set(${rows_variable} "${rows}" PARENT_SCOPE)
endfunction()

# vkmoe_embed_shaders(SOURCES TABLE FRAGMENTS SHADER:BUILDS...) compiles shaders to SPIR-V, and sets
# SOURCES to the files that define the vkmoe_shader_table named TABLE. FRAGMENTS is the folder with
# fragments.glsl, and a build is the two digits ARITHMETIC and SUBGROUPS.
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
