/* Readers that list the tensors of a mapped file. The caller names the file in their messages,
 * and closes it after a failure too. */
#ifndef VKMOE_CHECKPOINT_CONTAINERS_H
#define VKMOE_CHECKPOINT_CONTAINERS_H

#include "checkpoint/tensor.h"

#define VKMOE_NPY_MAGIC "\x93NUMPY"

vkmoe_status vkmoe_safetensors_read(vkmoe_tensor_file *file, vkmoe_error *error);

/* Takes a file that starts with the magic. Its one array gets the given name. */
vkmoe_status vkmoe_npy_read(vkmoe_tensor_file *file, const char *name, vkmoe_error *error);

#endif
