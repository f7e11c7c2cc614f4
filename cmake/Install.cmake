# The installed tree. Nothing in it names its own place, so it can be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# vkmoe_install_libraries(NAME DESCRIPTION REQUIRES LINK...): both forms of a library, its headers
# and NAME.pc. REQUIRES and LINK are the packages and system libraries that the static one needs.
function(vkmoe_install_libraries name description requires)
  install(TARGETS ${name} ${name}-static EXPORT vkmoe-targets
    PUBLIC_HEADER DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/vkmoe
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  list(TRANSFORM ARGN PREPEND -l OUTPUT_VARIABLE link)
  list(JOIN link " " link)
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}
    OUTPUT_VARIABLE include_from_lib)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/library.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

vkmoe_install_libraries(vkmoe-core "${PROJECT_DESCRIPTION}, on the host's own device" ""
  ${math_library})
if(NOT VKMOE_CORE_ONLY)
  vkmoe_install_libraries(vkmoe "${PROJECT_DESCRIPTION}" json-c ${CMAKE_DL_LIBS} ${thread_library}
    ${math_library})
endif()
if(VKMOE_PROGRAM)
  install(TARGETS vkmoe-program)
endif()
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/vkmoe)

# Not in the build folder itself, where find_package would take it for a package.
set(version_file ${PROJECT_BINARY_DIR}/package/vkmoe-config-version.cmake)
write_basic_package_version_file(${version_file} COMPATIBILITY SameMajorVersion)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/vkmoe)
install(EXPORT vkmoe-targets NAMESPACE vkmoe:: DESTINATION ${package_folder})
install(FILES cmake/vkmoe-config.cmake ${version_file} DESTINATION ${package_folder})

# Only with --component mpi, so that the archives never depend on MPI.
if(TARGET vkmoe-mpi)
  set(apart COMPONENT mpi EXCLUDE_FROM_ALL)
  install(TARGETS vkmoe-mpi vkmoe-mpi-static EXPORT vkmoe-mpi-targets
    LIBRARY ${apart} ARCHIVE ${apart}
    PUBLIC_HEADER DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/vkmoe ${apart}
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT vkmoe-mpi-targets NAMESPACE vkmoe:: DESTINATION ${package_folder} ${apart})
  if(VKMOE_PROGRAM)
    install(TARGETS vkmoe-mpi-program RUNTIME ${apart})
  endif()
endif()
