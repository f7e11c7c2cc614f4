/* The layers that bench knows by name. */
#pragma once

#include <vkmoe/vkmoe.h>

/* NULL past the last shape. */
const char *shape_name(uint32_t index);

/* With every matrix in F32. */
vkmoe_description shape_describe(uint32_t index);

/* Whether the suite holds this shape in this type. */
bool shape_in_suite(uint32_t index, vkmoe_format type);
