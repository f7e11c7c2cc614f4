add_library(vkmoe-model OBJECT
  description.c ../util/error.c extensions.c formats.c switches.c view.c
  validate_batch.c validate_description.c validate_files.c validate_weights.c
  forward.c margin.c reference.c routing.c verify.c
  generate.c random.c)
add_subdirectory(../lab/reference lab)
