#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "cli/cli.h"

static const cli_command *const commands[] = {&cli_demo,    &cli_run,     &cli_tune,
                                              &cli_profile, &cli_sweep,   &cli_front,
                                              &cli_emit,    &cli_spatter, &cli_info};

static void print_help(FILE *stream)
{
    fputs("Leeway runs neural networks against a deadline.\n\n"
          "usage: leeway COMMAND [ARGUMENTS]\n\n",
          stream);
    for (size_t i = 0; i < LW_COUNT(commands); i++)
        fprintf(stream, "  %-8s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\n'leeway COMMAND --help' describes a command, and 'leeway --version' gives the "
          "version.\n",
          stream);
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return EXIT_BAD_USAGE;
    }
    const char *name = argv[1];
    for (size_t i = 0; i < LW_COUNT(commands); i++)
        if (strcmp(name, commands[i]->name) == 0)
            return cli_dispatch(commands[i], argc - 1, argv + 1);
    if (strcmp(name, "--version") == 0) {
        printf("leeway %s\n", lw_version());
    } else if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 ||
               strcmp(name, "help") == 0) {
        print_help(stdout);
    } else {
        fprintf(stderr, "leeway: unknown command '%s'; see 'leeway --help'\n", name);
        return EXIT_BAD_USAGE;
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    const int status = dispatch(argc, argv);
    if ((fflush(stdout) == 0 && !ferror(stdout)) || status != EXIT_SUCCESS)
        return status;
    cli_pass_signal_on(EXIT_FAILURE); /* a closed pipe, as from head, needs no message */
    perror("leeway: cannot write to standard output");
    return EXIT_FAILURE;
}
