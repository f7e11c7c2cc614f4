/* The three forms of the report. None calls another. */
#pragma once

#include "report.h"

void balance_print(const balance_report *report);
void balance_print_json(const balance_report *report);

/* Returns an exit code. */
int balance_write_html(const balance_report *report, const char *path);
