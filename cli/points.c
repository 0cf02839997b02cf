/* A config file's points, as a table and as JSON. */
#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "cli/cli.h"

static const lw_point *point_at(const lw_config_file *file, int front, size_t index)
{
    return front == CLI_ALL_POINTS ? lw_config_point(file, index)
                                   : lw_front_point(file, (lw_front)front, index);
}

json_t *cli_points_as_json(const lw_config_file *file, int front)
{
    json_t *points = json_array();
    const lw_point *p = NULL;
    for (size_t i = 0; (p = point_at(file, front, i)); i++) {
        size_t index = 0;
        while (lw_config_point(file, index) != p)
            index++;
        json_t *interval =
            isnan(p->loss_low) ? json_null() : json_pack("[ff]", p->loss_low, p->loss_high);
        json_array_append_new(points,
                              json_pack("{so sf sf sf sf so so}", "name", cli_json_text(p->name),
                                        "speedup", p->speedup, "energy", p->energy, "accuracy",
                                        p->accuracy, "loss", p->loss, "loss_interval", interval,
                                        "changes", cli_json_text(lw_config_changes(file, index))));
    }
    return points;
}

void cli_print_points(const lw_config_file *file, int front)
{
    const lw_point *p = NULL;
    int width = (int)strlen("config");
    bool has_intervals = false;
    for (size_t i = 0; (p = lw_config_point(file, i)); i++) {
        width = LW_MAX(width, (int)strlen(p->name));
        has_intervals |= !isnan(p->loss_low);
    }
    printf("  %-*s  speedup   energy  accuracy    loss%s\n", width, "config",
           has_intervals ? "    95% interval" : "");
    for (size_t i = 0; (p = point_at(file, front, i)); i++) {
        printf("  %-*s %7.3fx %7.3fx %8.2f%% %7.2f", width, p->name, p->speedup, p->energy,
               p->accuracy, p->loss);
        if (!isnan(p->loss_low))
            printf("  %5.2f to %5.2f", p->loss_low, p->loss_high);
        putchar('\n');
    }
}
