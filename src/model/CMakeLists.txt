add_library(vkmoe-model OBJECT error.c)
