# Lists the functions of the headers as a DLL's exports. With dllexport instead, the static library,
# which has the same objects, would make every host export them too.
function(vkmoe_export_from_dll library)
  set(exports "EXPORTS\n")
  foreach(header ${ARGN})
    file(READ ${header} text)
    string(REGEX MATCHALL "\nVKMOE_API[^(]+" functions "${text}")
    list(TRANSFORM functions REPLACE "^.*[ *\n]([a-z0-9_]+)$" "\\1\n")
    string(APPEND exports ${functions})
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  file(CONFIGURE OUTPUT ${library}.def CONTENT "${exports}")
  target_sources(${library} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${library}.def)
endfunction()

# vkmoe_add_libraries(NAME PARTS ... HEADERS ... LINK ...): the shared library NAME and the static
# one NAME-static, from the object libraries vkmoe-PART.
function(vkmoe_add_libraries name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "PARTS;HEADERS;LINK")
  list(TRANSFORM arg_PARTS REPLACE ".+" "$<TARGET_OBJECTS:vkmoe-\\0>" OUTPUT_VARIABLE objects)
  add_library(${name} SHARED ${objects})
  add_library(${name}-static STATIC ${objects})
  # <vkmoe/status.h> promises one ABI for each major version.
  set_target_properties(${name} PROPERTIES VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR} PUBLIC_HEADER "${arg_HEADERS}")
  if(WIN32)
    vkmoe_export_from_dll(${name} ${arg_HEADERS})
  endif()
  if(NOT MSVC) # where the DLL's import library has that name
    set_target_properties(${name}-static PROPERTIES OUTPUT_NAME ${name})
  endif()
  foreach(library ${name} ${name}-static)
    add_library(vkmoe::${library} ALIAS ${library})
    target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
    target_link_libraries(${library} PRIVATE ${arg_LINK})
  endforeach()
endfunction()
