/* A .npy file is a magic, a version, the length of a header, the header, and the data. The header
 * is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), } */
#pragma once

#include "checkpoint/tensor.h"

#define VKMOE_NPY_MAGIC "\x93NUMPY"
#define VKMOE_TOKEN_IDS "token_ids"

/* Takes a mapped file that starts with the magic. Its one array gets the given name. It must hold
 * integers if that is VKMOE_TOKEN_IDS, and floats otherwise. */
vkmoe_status vkmoe_npy_read(vkmoe_tensor_file *file, const char *name, vkmoe_error *error);

vkmoe_status vkmoe_npy_write(const char *path, const float *values, uint32_t rows, uint32_t columns,
                             vkmoe_error *error);
