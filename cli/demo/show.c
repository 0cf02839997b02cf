/* The demo's two runs side by side: as bars in the terminal, and as a chart. */
#include <math.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "cli/demo/demo.h"
#include "cli/plot/chart.h"

enum { BATCHES_IN_A_ROW = 10, BAR_WIDTH = 16, DEADLINE_COLUMN = 10 };

typedef struct totals {
    demo_batch sum;
    size_t late;
} totals;

static totals add_up(const demo_batch *batches, size_t count, double deadline_ms)
{
    totals t = {0};
    for (const demo_batch *b = batches; b < batches + count; b++) {
        t.late += b->ms > deadline_ms;
        t.sum.ms += b->ms;
        t.sum.clock_hz = fmax(t.sum.clock_hz, b->clock_hz);
        t.sum.correct += b->correct;
        for (size_t i = 0; i < DEMO_MOST_CONFIGS; i++)
            t.sum.config_samples[i] += b->config_samples[i];
    }
    return t;
}

static void print_bar(const totals *row, double deadline_ms)
{
    static const char *const marks[2][2] = {{"#", "!"}, {"\033[32m#\033[0m", "\033[31m!\033[0m"}};
    const bool has_colour = isatty(STDOUT_FILENO) && !lw_environment("NO_COLOR");
    const double share = row->sum.ms / BATCHES_IN_A_ROW / deadline_ms;
    for (int i = 1; i <= BAR_WIDTH; i++)
        printf("%s%s",
               i <= share * DEADLINE_COLUMN + 0.5 ? marks[has_colour][i > DEADLINE_COLUMN] : " ",
               i == DEADLINE_COLUMN ? "|" : "");
    printf(" %4.0f%% %4zu  ", 100 * share, row->late);
}

/* The two that ran the most samples. */
static void print_configs(const lw_config_file *configs, demo_batch sum)
{
    for (int shown = 0; shown < 2; shown++) {
        size_t most = 0;
        for (size_t i = 1; i < DEMO_MOST_CONFIGS; i++)
            most = sum.config_samples[i] > sum.config_samples[most] ? i : most;
        if (sum.config_samples[most] > 0)
            printf("%s%s %.0f%%", shown ? ", " : "", lw_config_point(configs, most)->name,
                   100.0 * (double)sum.config_samples[most] / BATCHES_IN_A_ROW / DEMO_SAMPLES);
        sum.config_samples[most] = 0;
    }
}

static lw_error verdict(const demo_result *result, size_t run)
{
    const totals all = add_up(result->runs[run], DEMO_BATCHES, result->deadline_ms);
    lw_error text;
    lw_error_set(&text, "%s: %zu of %d late, %.2f%% right", run ? "controller" : "exact", all.late,
                 DEMO_BATCHES, 100.0 * (double)all.sum.correct / DEMO_BATCHES / DEMO_SAMPLES);
    return text;
}

void print_demo(const demo_result *result)
{
    const double deadline_ms = result->deadline_ms;
    const double highest_hz = add_up(*result->runs, DEMO_BATCHES, 0).sum.clock_hz;
    printf("Fashion-MNIST under a simulated clock. A row is %d batches; | is the deadline of %.1f "
           "ms.\n\n",
           BATCHES_IN_A_ROW, deadline_ms);
    printf("clock  %-18s time late  %-18s time late  configs\n", "exact", "controller");
    for (size_t first = 0; first < DEMO_BATCHES; first += BATCHES_IN_A_ROW) {
        const totals exact = add_up(result->runs[0] + first, BATCHES_IN_A_ROW, deadline_ms);
        const totals controlled = add_up(result->runs[1] + first, BATCHES_IN_A_ROW, deadline_ms);
        printf("%4.0f%%  ", 100 * exact.sum.clock_hz / highest_hz);
        print_bar(&exact, deadline_ms);
        print_bar(&controlled, deadline_ms);
        print_configs(result->configs, controlled.sum);
        putchar('\n');
    }
    printf("\n%s\n%s\n", verdict(result, 0).message, verdict(result, 1).message);
}

lw_status draw_demo(const demo_result *result, const char *path, lw_error *err)
{
    lw_new_file file;
    LW_TRY(lw_new_file_open(&file, path, err));
    chart c = chart_over_batches(file.stream, "Batch time while the clock falls and recovers", "ms",
                                 DEMO_BATCHES, true);
    chart_cover(&c.y, 0);
    chart_cover(&c.y, result->deadline_ms);
    for (size_t i = 0; i < DEMO_BATCHES; i++)
        chart_cover(&c.y, fmax(result->runs[0][i].ms, result->runs[1][i].ms));
    chart_begin(&c);
    for (int line = 0; line < 3; line++) {
        const int colour = line < 2 ? 1 - line : CHART_BLACK;
        chart_legend(&c, colour, line < 2 ? verdict(result, (size_t)line).message : "deadline");
        chart_begin_line(&c, colour, line == 2);
        for (size_t i = 0; i < DEMO_BATCHES; i++)
            chart_line_to(&c, (double)i, line < 2 ? result->runs[line][i].ms : result->deadline_ms);
        chart_end_line(&c);
    }
    chart_end(&c);
    return lw_new_file_commit(&file, err);
}
