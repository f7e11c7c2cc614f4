# How vkmoe's own sources are compiled. All of it ends at this project's folder.
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS ON) # for the declarations of POSIX
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${VKMOE_WERROR})
set(CMAKE_UNITY_BUILD OFF) # static names repeat from file to file

if(MSVC)
  add_compile_options(/utf-8)
  add_compile_definitions(_CRT_SECURE_NO_WARNINGS)
else()
  # Without contraction, a seed gives the same generated weights on every processor.
  add_compile_options(-Wall -Wextra -ffp-contract=off)
endif()
if(MINGW)
  add_compile_definitions(__USE_MINGW_ANSI_STDIO=1) # msvcrt's printf predates C99
  add_link_options(-static-libgcc) # or libvkmoe.dll would need a DLL of the compiler's
endif()

if(WIN32)
  set(math_library "")
else()
  set(math_library m)
endif()
