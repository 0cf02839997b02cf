/* What the subcommands share. */
#ifndef LW_CLI_H
#define LW_CLI_H

#include <jansson.h>
#include <stdio.h>

#include "base/error.h"
#include "leeway/leeway.h"

enum { EXIT_BAD_USAGE = 2 };

typedef struct cli_flag {
    const char *name;
    const char *argument; /* as the help shows it; NULL for a switch; "[N]" if it is optional */
    const char *help;
    char letter; /* may be 0 */
} cli_flag;

/* The flags and operands of a command line, in their order. */
typedef struct cli_word {
    const cli_flag *flag; /* NULL for an operand */
    const char *value;    /* "" for a switch */
} cli_word;

typedef struct cli_command cli_command;
typedef struct cli_arguments {
    const cli_command *command;
    cli_word *words;
    size_t count;
    char **program; /* the words after '--', if the command takes them and there are any */
} cli_arguments;

struct cli_command {
    const char *name, *synopsis, *summary;
    const cli_flag *flags; /* ends with {0} */
    size_t fewest_operands, most_operands;
    bool takes_program;
    int (*run)(const cli_arguments *arguments); /* gives the exit status */
};

extern const cli_command cli_demo, cli_run, cli_tune, cli_profile, cli_sweep, cli_front, cli_emit,
    cli_spatter, cli_info;

/* lw_model_input or lw_model_output. */
typedef const lw_port *port_getter(const lw_model *model, size_t index);

/* arguments.c */

/* Parses the words after the command's name, and runs it or prints its help. */
int cli_dispatch(const cli_command *command, int argc, char **argv);

/* The index-th value of a flag, or of the operands if `name` is NULL. NULL past the end. */
const char *cli_nth(const cli_arguments *arguments, const char *name, size_t index);

/* A flag's last value; NULL if it was not given. */
const char *cli_value(const cli_arguments *arguments, const char *name);

/* A flag's value, or else an environment variable's. */
const char *cli_setting(const cli_arguments *arguments, const char *name, const char *variable);

/* These two leave `*inout` alone if the flag was not given. A failure is a usage error. */
lw_status cli_count(const cli_arguments *arguments, const char *name, int64_t most, size_t *inout,
                    lw_error *err);
lw_status cli_threads(const cli_arguments *arguments, int *inout, lw_error *err);

/* Prints the message with a pointer to the help, and gives EXIT_BAD_USAGE. */
int cli_usage_error(const cli_command *command, const char *message);

/* installation.c: whether `relative` exists, from the command's folder. `path` has PATH_MAX bytes.
 */
bool cli_find_beside_command(const char *relative, char *path);

/* signals.c */

/* From now on, fatal signals are only recorded. A second SIGINT, SIGTERM or SIGQUIT still kills. */
void cli_catch_signals(void);
/* The same, but a repeated signal does not kill. For a command that must clean up. */
void cli_hold_signals(void);
int cli_caught_signal(void); /* 0 if none */

/* If a signal made the command fail, re-raises it, so that a calling shell script stops too. */
int cli_pass_signal_on(int exit_status);

/* points.c. `front` is an lw_front, or this. */
enum { CLI_ALL_POINTS = -1 };
json_t *cli_points_as_json(const lw_config_file *file, int front);
void cli_print_points(const lw_config_file *file, int front);

/* output.c */

/* An lw_notice_fn that prints to standard error. */
void cli_notice(void *context, const char *message);
LW_PRINTF(1) void cli_warn(const char *format, ...);

/* Prints the error unless `status` is LW_OK, and gives the exit status. */
int cli_finish(lw_status status, const lw_error *err);

/* Fails with a count if any outputs could not be written. Their errors have been printed. */
lw_status cli_outputs_status(size_t failures, lw_error *err);

/* cli_finish() for a cluster: all ranks agree on the outcome, and rank 0 prints it. */
int cli_finish_together(const cli_command *command, lw_cluster *cluster, lw_status status,
                        bool is_bad_usage, lw_error *err);

/* Says in words whether an energy was measured, estimated or simulated. */
lw_error cli_energy_origin(const char *source, bool is_estimate);

/* A JSON string, in which each byte that is not valid UTF-8 has become "%XX". */
json_t *cli_json_text(const char *text);

/* Takes ownership of `value`. */
void cli_json_set(json_t *object, const char *key, json_t *value);

json_t *cli_json_integers(const int64_t *values, size_t count);

/* null for NaN and infinity. */
json_t *cli_json_number(double value);

/*
 * Releases `value`, and returns it as one line to be freed. NULL if it is NULL or memory is short.
 */
char *cli_json_line(json_t *value);

/* Writes one line, and releases `value`, which is NULL if building it failed. */
lw_status cli_json_print(json_t *value, FILE *stream, const char *path, lw_error *err);

#endif
