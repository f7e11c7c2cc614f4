add_library(vkmoe-model OBJECT
  description.c ../util/error.c extensions.c formats.c narrow.c switches.c view.c
  architecture.c rope.c validate_batch.c validate_model.c validate_weights.c
  evaluation.c margin.c reference.c reference_model.c router.c verify.c
  generate.c random.c)
add_subdirectory(../lab/reference lab)
