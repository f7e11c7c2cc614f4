/* The words and JSON for what several commands report. */
#ifndef VKMOE_PROGRAM_DESCRIBE_H
#define VKMOE_PROGRAM_DESCRIBE_H

#include <vkmoe/vkmoe.h>

#include "output.h"

/* "NAME (KIND; MEMORY)" */
line device_line(const vkmoe_device_info *device);

json_object *device_json(const vkmoe_device_info *device);

/* What a verdict found, whether it passed or not. */
line verdict_line(const vkmoe_verdict *verdict);

/* "1 token", "2 tokens" */
line plural_line(uint32_t count, const char *noun);

#endif
