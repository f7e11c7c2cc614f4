/* Telling the user where the fast precision changes nothing. */
#ifndef VKMOE_PROGRAM_PRECISION_REPORT_H
#define VKMOE_PROGRAM_PRECISION_REPORT_H

#include <vkmoe/vkmoe.h>

#include "output.h"

/* Empty unless the precision is fast, and has no effect. Takes what vkmoe_device_why_not_fast does.
 */
line precision_line(const vkmoe_device *device, vkmoe_precision precision,
                    const vkmoe_description *layer, uint32_t tokens);

/* The same on standard error. */
void precision_complain(const vkmoe_device *device, vkmoe_precision precision,
                        const vkmoe_description *layer, uint32_t tokens);

#endif
