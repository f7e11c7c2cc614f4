#pragma once

#include <vkmoe/model.h>

/* Field by field, since the padding of a caller's struct holds anything. */
bool vkmoe_descriptions_equal(const vkmoe_description *a, const vkmoe_description *b);
