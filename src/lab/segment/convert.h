/* What happens to a tensor's bytes on their way to the output. */
#pragma once

#include "checkpoint/tensor.h"

typedef enum vkmoe_conversion {
    VKMOE_CONVERT_NOTHING = 0,
    VKMOE_CONVERT_EXPONENTS, /* times a factor that is a power of two, in the same type */
    VKMOE_CONVERT_MULTIPLY,  /* plain floats times the factor, as F32 */
    VKMOE_CONVERT_DIVIDE,    /* plain floats over the factor, as F32 */
    VKMOE_CONVERT_IDS,       /* each expert's id becomes the ids of its pieces */
} vkmoe_conversion;

typedef struct vkmoe_converter {
    vkmoe_conversion conversion;
    uint32_t factor;
    const vkmoe_tensor *source;
    size_t in_bytes, out_bytes; /* of one unit */
    vkmoe_tensor_type type;     /* of the result */
} vkmoe_converter;

vkmoe_converter vkmoe_converter_make(vkmoe_conversion conversion, uint32_t factor,
                                     const vkmoe_tensor *source);

/* Whether VKMOE_CONVERT_EXPONENTS takes this type. It must not be given any other. */
bool vkmoe_exponents_are_known(const vkmoe_tensor_type *type);

/* False if a finite number leaves the range of its type. */
bool vkmoe_converter_run(const vkmoe_converter *converter, const uint8_t *in, size_t units,
                         uint8_t *out);
