/* The report's figures. One that has nothing to show draws nothing. */
#pragma once

#include "common/plot.h"
#include "describe_runs.h"

/* These take one layer: the rows from `first` to before `end`. */
void chart_lines(page *out, const comparison *all, size_t first, size_t end);
void chart_passes(page *out, const comparison *all, size_t first, size_t end);

/* The fills that chart_passes refers to, once a page. */
void chart_pass_patterns(page *out);

/* A section with a figure for each run, all on the same axes. */
void chart_rooflines(page *out, const comparison *all);
