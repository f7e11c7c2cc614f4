/* Descriptions as Python's keywords. */
#pragma once

#include "native.h"

PyObject *description_to_dict(const vkmoe_description *description);

/* Sets those fields of a description that say nothing of its weights' sizes. */
bool description_take_rules(PyObject *rules, vkmoe_description *description);
