/* Checking and timing one cell. */
#pragma once

#include "chain.h"

/* Fills in a cell whose first four fields are set. Loads the chain as needed. */
void cell_measure(chain *layers, cell *result);

/* Of one cell in two layouts, keeps the faster. A failure is never dropped without a word. */
void cell_keep_better(cell *kept, const cell *other);

/* Takes the traffic since the device's counters were reset, if its weights are spread. */
void cell_count_traffic(cell *result, vkmoe_device *device, double forwards);

/* Takes the figures of runs of `length` forwards each, and notes the traffic. */
void cell_record_time(cell *result, const timing *timed, uint32_t length);
