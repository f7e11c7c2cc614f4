/* The words that the terminal, JSON and HTML share. */
#pragma once

#include "common/plot.h"
#include "comparison.h"

/* The device, whether it is software, any other program, hidden features and settings. */
line run_label(const result_run *run);

/* The program, driver, kernel paths, settings and file. */
line run_details(const result_run *run);

/* The geometric mean and the verdicts of a run after the first. */
line run_outcome(const comparison *all, size_t run);

/* Three digits, or all the whole ones. */
line figure_line(double value);

/* "ok", or why there is no time. `cell` may be NULL. */
const char *compared_status(const result_cell *cell);

/* The median, marked if it did not settle, or else the status. */
line compared_time(const result_cell *cell);

/* Tells of settings that differ, drift, and every cell that cannot be compared. */
typedef void note_taker(void *context, const char *note);
void comparison_notes(const comparison *all, note_taker *take, void *context);
