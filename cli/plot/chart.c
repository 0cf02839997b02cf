#include "cli/plot/chart.h"

#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "base/text.h"

static const double width = 860;
static const double left = 96, right = 24, top = 78, bottom = 46;

/* Okabe and Ito's palette, whose colours people with colour blindness can tell apart. */
static const char *colour_of(int colour)
{
    static const char *const series[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                         "#e69f00", "#56b4e9", "#7a6b00", "#5d3a9b"};
    if (colour < 0)
        return colour == CHART_GREY ? "#999" : "#222";
    return series[(size_t)colour % LW_COUNT(series)];
}

void print_markup_text(FILE *stream, const char *text)
{
    while (*text) {
        const lw_utf8_char c = lw_next_utf8(&text);
        if (strchr("<>&\"'", *c.text))
            fprintf(stream, "&#%d;", *c.text);
        else
            fputs((unsigned char)*c.text < ' ' ? " " : c.text, stream);
    }
}

void chart_cover(chart_axis *axis, double value)
{
    if (!(fabs(value) < 1e300))
        return;
    axis->low = axis->has_range ? fmin(axis->low, value) : value;
    axis->high = axis->has_range ? fmax(axis->high, value) : value;
    axis->has_range = true;
}

size_t chart_place_of(chart_axis *axis, const char **names, const char *name)
{
    size_t place = 0;
    while (place < axis->name_count && strcmp(names[place], name) != 0)
        place++;
    if (place == axis->name_count && place < CHART_MOST_NAMES)
        names[axis->name_count++] = name;
    return place;
}

chart chart_over_batches(FILE *stream, const char *title, const char *unit, size_t batches,
                         bool is_simulated)
{
    chart c = {.stream = stream,
               .title = title,
               .note = is_simulated ? "simulated clock" : NULL,
               .x.title = "batch",
               .y.title = unit,
               .height = 320};
    chart_cover(&c.x, 0);
    chart_cover(&c.x, (double)batches - 1);
    return c;
}

/* Pads the axis's range, and returns the step between ticks: 1, 2 or 5 times a power of ten. */
static double scale_axis(chart_axis *axis, double most_ticks)
{
    if (axis->names) {
        axis->low = -0.5;
        axis->high = (double)axis->name_count - 0.5;
        return ceil((double)axis->name_count / (2 * most_ticks));
    }
    const double span = fmax(axis->high - axis->low, fmax(1e-3 * fabs(axis->high), 1e-9));
    const double margin = axis->high > axis->low ? 0.04 * span : fmax(0.1 * fabs(axis->high), 1);
    axis->low -= margin;
    axis->high += margin;
    const double least = (axis->high - axis->low) / most_ticks;
    const double power = pow(10, floor(log10(least)));
    return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

static double pixel_x(const chart *c, double x)
{
    return left + (x - c->x.low) / (c->x.high - c->x.low) * (width - left - right);
}

static double pixel_y(const chart *c, double y)
{
    return top + (c->y.high - y) / (c->y.high - c->y.low) * (c->height - top - bottom);
}

static void put_text(const chart *c, double x, double y, const char *style, const char *text)
{
    fprintf(c->stream, "<text x='%.1f' y='%.1f' %s>", x, y, style);
    print_markup_text(c->stream, text);
    fputs("</text>\n", c->stream);
}

static void draw_ticks(const chart *c, const chart_axis *axis, double step)
{
    const double first = ceil(axis->low / step);
    for (int i = 0; i < 64 && (first + i) * step <= axis->high; i++) {
        const double value = (first + i) * step + 0.0;
        char text[32];
        if (axis->names)
            snprintf(text, sizeof text, "%.13s", axis->names[(size_t)value]);
        else
            snprintf(text, sizeof text, "%.8g", value);
        if (axis == &c->x) {
            fprintf(c->stream, "<path d='M%.1f %.1fV%.1f' stroke='#e6e6e6'/>\n", pixel_x(c, value),
                    top, c->height - bottom);
            put_text(c, pixel_x(c, value), c->height - bottom + 17, "text-anchor='middle'", text);
        } else {
            fprintf(c->stream, "<path d='M%.1f %.1fH%.1f' stroke='#e6e6e6'/>\n", left,
                    pixel_y(c, value), width - right);
            put_text(c, left - 7, pixel_y(c, value) + 4, "text-anchor='end'", text);
        }
    }
}

void chart_begin(chart *c)
{
    fprintf(c->stream,
            "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 %.0f %.0f' width='%.0f' "
            "role='img' font-family='sans-serif' font-size='12' fill='#222'>\n<title>",
            width, c->height, width);
    print_markup_text(c->stream, c->title);
    fputs("</title>\n<rect width='100%' height='100%' fill='#fff'/>\n", c->stream);
    put_text(c, left, 22, "font-size='16' font-weight='bold'", c->title);
    put_text(c, left, 41, "font-size='11' fill='#555'", c->note ? c->note : "");
    const double x_step = scale_axis(&c->x, 12);
    const double y_step = scale_axis(&c->y, (c->height - top - bottom) / 32);
    draw_ticks(c, &c->x, x_step);
    draw_ticks(c, &c->y, y_step);
    fprintf(c->stream, "<path d='M%.1f %.1fV%.1fH%.1f' fill='none' stroke='#222'/>\n", left, top,
            c->height - bottom, width - right);
    put_text(c, (left + width - right) / 2, c->height - 9, "text-anchor='middle'", c->x.title);
    put_text(c, -(top + c->height - bottom) / 2, 36, "text-anchor='middle' transform='rotate(-90)'",
             c->y.names ? "" : c->y.title);
    c->legend_x = left;
}

void chart_end(chart *c)
{
    fputs("</svg>\n", c->stream);
}

void chart_legend(chart *c, int colour, const char *name)
{
    fprintf(c->stream, "<path d='M%.1f 60h14' stroke='%s' stroke-width='4'/>\n", c->legend_x,
            colour_of(colour));
    put_text(c, c->legend_x + 19, 64, "", name);
    c->legend_x += 34 + 6.6 * (double)strlen(name);
}

void chart_begin_line(chart *c, int colour, bool dashed)
{
    fprintf(c->stream,
            "<path fill='none' stroke='%s' stroke-width='1.6' stroke-linejoin='round'%s d='",
            colour_of(colour), dashed ? " stroke-dasharray='6 4'" : "");
    c->in_line = false;
}

void chart_line_to(chart *c, double x, double y)
{
    const bool is_finite = isfinite(pixel_x(c, x) + pixel_y(c, y));
    if (is_finite)
        fprintf(c->stream, "%c%.1f %.1f", c->in_line ? 'L' : 'M', pixel_x(c, x), pixel_y(c, y));
    c->in_line = is_finite;
}

void chart_end_line(chart *c)
{
    fputs("'/>\n", c->stream);
}

void chart_dot(const chart *c, int colour, double x, double y, double radius, const char *hint)
{
    if (!isfinite(pixel_x(c, x) + pixel_y(c, y)))
        return;
    fprintf(c->stream, "<circle cx='%.1f' cy='%.1f' r='%.1f' fill='%s'>", pixel_x(c, x),
            pixel_y(c, y), radius, colour_of(colour));
    if (hint) {
        fputs("<title>", c->stream);
        print_markup_text(c->stream, hint);
        fputs("</title>", c->stream);
    }
    fputs("</circle>\n", c->stream);
}

void chart_label(const chart *c, double x, double y, const char *text)
{
    if (isfinite(pixel_x(c, x) + pixel_y(c, y)))
        put_text(c, pixel_x(c, x) - 6, pixel_y(c, y) - 6, "text-anchor='end' font-size='11'", text);
}
