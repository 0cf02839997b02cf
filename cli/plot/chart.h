/* Charts as SVG, which stand alone or inside a page. */
#ifndef LW_CLI_PLOT_CHART_H
#define LW_CLI_PLOT_CHART_H

#include <stdbool.h>
#include <stdio.h>

typedef struct chart_axis {
    const char *title;
    double low, high;
    bool has_range;
    /* For a categorical axis: the names at positions 0, 1 and so on. */
    const char *const *names;
    size_t name_count;
} chart_axis;

/* Set the titles, call chart_cover() on all data, then chart_begin(), draw, and chart_end(). */
typedef struct chart {
    FILE *stream;
    const char *title, *note; /* the note may be NULL */
    chart_axis x, y;
    double height;
    double legend_x;
    bool in_line;
} chart;

/* The colours of data series are numbered from 0. These two are for everything else. */
enum { CHART_GREY = -1, CHART_BLACK = -2 };

/* Extends the axis to include `value`. All functions here ignore values that are not finite. */
void chart_cover(chart_axis *axis, double value);

enum { CHART_MOST_NAMES = 64 };

/* A name's position on a categorical axis, to whose `names` it is added if it is new and fits. */
size_t chart_place_of(chart_axis *axis, const char **names, const char *name);

/* One whose x axis covers so many batches. */
chart chart_over_batches(FILE *stream, const char *title, const char *unit, size_t batches,
                         bool is_simulated);

void chart_begin(chart *c);
void chart_end(chart *c);

void chart_legend(chart *c, int colour, const char *name);

/* A point that is not finite leaves a gap in the line. */
void chart_begin_line(chart *c, int colour, bool dashed);
void chart_line_to(chart *c, double x, double y);
void chart_end_line(chart *c);

/* `hint` is the dot's tooltip, and may be NULL. */
void chart_dot(const chart *c, int colour, double x, double y, double radius, const char *hint);
void chart_label(const chart *c, double x, double y, const char *text);

/* Prints any bytes as valid, escaped XML or HTML text. */
void print_markup_text(FILE *stream, const char *text);

#endif
