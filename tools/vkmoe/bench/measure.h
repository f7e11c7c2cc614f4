/* Checking and timing one cell. */
#pragma once

#include "chain.h"

/* Fills in a cell whose first four fields are set. Loads the chain as needed. */
void cell_measure(chain *layers, cell *result);

/* Of one cell in two layouts, keeps the faster. A failure is never dropped without a word. */
void cell_keep_better(cell *kept, const cell *other);
