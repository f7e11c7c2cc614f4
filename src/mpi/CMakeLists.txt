add_library(vkmoe-mpi-objects OBJECT agree.c load.c run.c)
target_link_libraries(vkmoe-mpi-objects PRIVATE vkmoe-internal MPI::MPI_C)
target_compile_options(vkmoe-mpi-objects PRIVATE "$<$<C_COMPILER_ID:GNU,Clang>:-Wpedantic;-Wvla>")

# It holds all of libvkmoe, as that holds all of the core, since it calls functions that are hidden
# there. So a host links this one library.
vkmoe_add_libraries(vkmoe-mpi PARTS ${parts} mpi-objects
  HEADERS ${PROJECT_SOURCE_DIR}/include/vkmoe/mpi.h LINK ${dependencies})
target_link_libraries(vkmoe-mpi PUBLIC MPI::MPI_C)
target_link_libraries(vkmoe-mpi-static PUBLIC MPI::MPI_C)
