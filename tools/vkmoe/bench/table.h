/* bench's results as they come, row by row: an aligned table, Markdown or CSV. */
#pragma once

#include "common/options.h"

typedef struct table {
    output_format format; /* JSON has no rows */
    bool passes, whole;
    json_object *document; /* of one device */
} table;

/* `first` is false where another device's table came before. */
void table_begin(table shown, const vkmoe_device_info *device, const vkmoe_device_params *asked,
                 bool first);

void table_add_row(table shown, json_object *result);
