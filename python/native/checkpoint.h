/* Checkpoints. Calls on an open one keep the GIL, which so keeps it to one thread; they only read
 * headers, and the views that they return never move. */
#ifndef VKMOE_PYTHON_CHECKPOINT_H
#define VKMOE_PYTHON_CHECKPOINT_H

#include "native.h"

/* For "O&", to a vkmoe_checkpoint pointer. */
int to_checkpoint(PyObject *capsule, void *checkpoint);

#endif
