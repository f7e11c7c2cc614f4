/* Checkpoints. Calls on an open one keep the GIL, which so keeps it to one thread; they only read
 * headers, and the views that they return never move. */
#pragma once

#include "native.h"

/* For "O&", to a vkmoe_checkpoint pointer. */
int to_checkpoint(PyObject *capsule, void *checkpoint);
