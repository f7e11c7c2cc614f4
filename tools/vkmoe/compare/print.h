/* A comparison on standard output. */
#ifndef VKMOE_PROGRAM_COMPARE_PRINT_H
#define VKMOE_PROGRAM_COMPARE_PRINT_H

#include "comparison.h"

void comparison_print_text(const comparison *all);
void comparison_print_json(const comparison *all);

#endif
