/* The words and JSON for what several commands report. */
#pragma once

#include <vkmoe/vkmoe.h>

#include "output.h"

/* "NAME (KIND; MEMORY)" */
line device_line(const vkmoe_device_info *device);

json_object *device_json(const vkmoe_device_info *device);

/* In the order of vkmoe_feature's bits. NULL past the last. */
const char *feature_name(uint32_t index);

/* Likewise for vkmoe_precision. */
const char *precision_name(uint32_t index);

/* The names of vkmoe_feature bits, as --disable takes them. */
line features_line(uint32_t features);
json_object *features_json(uint32_t features);

/* An indented line, unless `text` is NULL. */
void print_field(const char *label, const char *text);

void print_kernels(const vkmoe_kernel_report *report);

/* Under the key `kernels`. */
void put_kernels(json_object *device, const vkmoe_kernel_report *report);

json_object *verdict_json(const vkmoe_verdict *verdict);

/* What a verdict found, whether it passed or not. */
line verdict_line(const vkmoe_verdict *verdict, vkmoe_precision precision);

/* The MLP that stands for a model: the first with several experts, or else the last. */
const vkmoe_description *main_mlp(const vkmoe_architecture *model);

/* The types of a layer's experts: "q4_k", or "q4_k+q6_k" for a mix. */
line types_line(const vkmoe_description *layer);

/* Says why the fast precision has no effect, or else is empty. See vkmoe_device_why_not_fast. */
line precision_line(const vkmoe_device *device, vkmoe_precision precision,
                    const vkmoe_description *layer, uint32_t tokens);

/* The same on standard error. */
void precision_complain(const vkmoe_device *device, vkmoe_precision precision,
                        const vkmoe_description *layer, uint32_t tokens);
