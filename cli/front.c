/* leeway front: the Pareto fronts of a config file. */
#include <string.h>

#include "base/arith.h"
#include "cli/cli.h"

static const char *const front_names[] = {
    [LW_FRONT_SPEEDUP] = "speedup", [LW_FRONT_ENERGY] = "energy", [LW_FRONT_JOINT] = "joint"};

static json_t *fronts_as_json(const lw_config_file *file)
{
    json_t *fronts = json_object();
    for (size_t front = 0; front < LW_COUNT(front_names); front++) {
        json_t *points = json_array();
        const lw_point *p = NULL;
        for (size_t i = 0; (p = lw_front_point(file, (lw_front)front, i)); i++)
            json_array_append_new(points,
                                  json_pack("{so sf sf sf sf}", "name", cli_json_text(p->name),
                                            "speedup", p->speedup, "energy", p->energy, "accuracy",
                                            p->accuracy, "loss", p->loss));
        cli_json_set(fronts, front_names[front], points);
    }
    return fronts;
}

static void print_fronts(const lw_config_file *file)
{
    const lw_point *p = NULL;
    int width = (int)strlen("config");
    for (size_t i = 0; (p = lw_config_point(file, i)); i++)
        width = LW_MAX(width, (int)strlen(p->name));
    printf("%zu configs; the figures are those that the file states\n", lw_config_count(file));
    for (size_t front = 0; front < LW_COUNT(front_names); front++) {
        printf("\n%s front\n  %-*s  speedup   energy  accuracy    loss\n", front_names[front],
               width, "config");
        for (size_t i = 0; (p = lw_front_point(file, (lw_front)front, i)); i++)
            printf("  %-*s %7.3fx %7.3fx %8.2f%% %7.2f\n", width, p->name, p->speedup, p->energy,
                   p->accuracy, p->loss);
    }
}

static int show_fronts(const cli_arguments *arguments)
{
    lw_error err;
    lw_config_file *file = NULL;
    lw_status status = lw_config_load(cli_nth(arguments, NULL, 0), &file, &err);
    if (status == LW_OK && cli_value(arguments, "json"))
        status = cli_json_print(fronts_as_json(file), stdout, "standard output", &err);
    else if (status == LW_OK)
        print_fronts(file);
    lw_config_destroy(file);
    return cli_finish(status, &err);
}

const cli_command cli_front = {
    .name = "front",
    .synopsis = "CONFIG [--json]",
    .summary = "Show the speedup, energy and joint fronts of a config file.",
    .flags = (const cli_flag[]){{.name = "json", .help = "print one JSON object"}, {0}},
    .fewest_operands = 1,
    .most_operands = 1,
    .run = show_fronts,
};
