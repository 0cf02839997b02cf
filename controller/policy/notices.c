#include "controller/policy/notices.h"

void lw_notify(const lw_notices *notices, const char *format, ...)
{
    if (!notices->receiver)
        return;
    lw_error line;
    va_list arguments;
    va_start(arguments, format);
    lw_error_set_list(&line, format, arguments);
    va_end(arguments);
    notices->receiver(notices->context, line.message);
}

void lw_warn_of_missing_hardware(lw_notices *notices, const lw_config_file *file,
                                 const lw_config_op *op)
{
    if (op->on_gpu && !notices->has_gpu && !notices->warned_of_gpu)
        lw_notify(notices, "%s:%zu: no GPU is in use, so 'gpu' lines run on the CPU", file->path,
                  op->line);
    if (op->knobs.swing && !notices->warned_of_promise)
        lw_notify(notices, "%s:%zu: PROMISE is simulated, in its results, time and energy",
                  file->path, op->line);
    notices->warned_of_gpu |= op->on_gpu;
    notices->warned_of_promise |= op->knobs.swing != 0;
}

void lw_warn_of_unreachable_goal(lw_notices *notices, const lw_report *report)
{
    const bool is_late = report->missed;
    if (notices->warned_of_goal)
        return;
    notices->warned_of_goal = true;
    lw_notify(notices,
              "batch %zu: no allowed config meets the %s of %.3g %s%s; while that lasts, the "
              "fastest runs and batches %s",
              report->batch, is_late ? "deadline" : "energy budget",
              is_late ? report->deadline_ms : report->energy_budget_mj, is_late ? "ms" : "mJ",
              report->simulated ? " at this simulated clock" : "",
              is_late ? "are late" : "take more");
}

void lw_warn_of_clock_file(lw_notices *notices, const lw_report *report, double load)
{
    if (!notices->warned_of_clock)
        lw_notify(notices,
                  "batch %zu: the clock file and the timing disagree: at %.0f MHz, the work takes "
                  "%.2f times as long as expected. The timing is believed",
                  report->batch, report->clock_hz / 1e6, load);
    notices->warned_of_clock = true;
}
