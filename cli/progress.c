#include "cli/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "base/timing.h"

progress start_progress(void)
{
    const bool on_terminal = isatty(STDERR_FILENO);
    const double now = lw_now();
    return (progress){
        .start = now, .next = now + (on_terminal ? 0.5 : 3), .on_terminal = on_terminal};
}

void show_progress(progress *p, double done, double total, const char *what)
{
    const double now = lw_now();
    if (now < p->next)
        return;
    p->next = now + (p->on_terminal ? 0.25 : 10);
    p->standing = p->on_terminal;
    fprintf(stderr, "%s%.0f of %.0f %s (%.0f%%), about %.0f s left%s",
            p->on_terminal ? "\r" : "leeway: ", done, total, what, 100 * done / total,
            (now - p->start) * (total - done) / done, p->on_terminal ? "\033[K" : "\n");
}

void end_progress(progress *p)
{
    if (p->standing)
        fputs("\r\033[K", stderr);
    p->standing = false;
}
