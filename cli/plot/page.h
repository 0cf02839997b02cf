/* Pages that need no script and no other file. */
#ifndef LW_CLI_PLOT_PAGE_H
#define LW_CLI_PLOT_PAGE_H

#include <stdio.h>

/* Prints all up to and including the heading, which is `title` and then the name of the file
 * `path`. */
void begin_page(FILE *stream, const char *title, const char *path);
void warn_of_simulated_clock(FILE *stream);
void end_page(FILE *stream);

#endif
