/* Finding the files that are installed with the command, wherever it has been moved. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"

bool cli_find_beside_command(const char *relative, char *path)
{
    char joined[2 * PATH_MAX];
    if (!realpath("/proc/self/exe", path))
        return false;
    snprintf(joined, sizeof joined, "%.*s%s", (int)(basename(path) - path), path, relative);
    return realpath(joined, path) != NULL;
}
