/* Axes, markers and keys in SVG. */
#pragma once

#include "page.h"

enum { PLOT_WIDTH = 380, PLOT_HEIGHT = 270 };

typedef enum axis_scale { AXIS_LINEAR, AXIS_DECADES, AXIS_DOUBLINGS } axis_scale;

/* Starts with `most` at 0, and grows to hold its values. A linear axis starts at 0. */
typedef struct axis {
    const char *title; /* markup */
    axis_scale scale;
    double least, most;
} axis;

typedef struct plot {
    axis x, y;
} plot;

/* A, B, C...: tells runs apart even if all else is equal. */
static inline char run_letter(size_t run) { return (char)('A' + run); }

/* Passes over NAN. */
void axis_include(axis *range, double value);

/* Opens a figure and its SVG. `kind` is its class, and `caption` any text. */
void figure_open(page *out, const char *kind, const char *caption, int height);
void figure_close(page *out);

/* Rounds both axes, which must hold a value, out to their ticks, and draws them. */
void plot_draw_axes(page *out, plot *frame);

double plot_x(const plot *frame, double value);
double plot_y(const plot *frame, double value);

/* Opens a group that gives lines the colour and dashes of a run. The caller closes it. */
void plot_open_series(page *out, size_t run);

/* The run's marker at a place in the picture, with any text for a tooltip. */
void plot_marker(page *out, size_t run, double x, double y, const char *tip);

/* A small SVG of a run's line and marker, and its letter. */
void plot_key(page *out, size_t run);
