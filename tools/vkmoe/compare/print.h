/* A comparison on standard output. */
#pragma once

#include "comparison.h"

void comparison_print_text(const comparison *all);
void comparison_print_json(const comparison *all);
