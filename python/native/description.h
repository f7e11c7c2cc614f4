/* Descriptions as Python's keywords. */
#pragma once

#include "native.h"

PyObject *description_to_dict(const vkmoe_description *description);

/* Sets the fields that say nothing of the weights' sizes, from those of a `Rules`, as a tuple. */
bool description_take_rules(PyObject *rules, vkmoe_description *description);
