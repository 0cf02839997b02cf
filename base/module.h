/* Loading an optional part of Leeway (MPI, CUDA, OpenCL), which may not be installed. */
#ifndef LW_BASE_MODULE_H
#define LW_BASE_MODULE_H

#include <stdbool.h>

#include "leeway/status.h"

/* Whether the symbol is already in the process: linked, preloaded, or loaded earlier. */
bool lw_module_is_present(const char *symbol);

/*
 * Stores the address of `symbol` in the function pointer at `function`. If the process lacks the
 * symbol, `file` is loaded for good: from beside this code, from the installed library folder, or
 * from the system's search path, in that order.
 */
lw_status lw_module_find(const char *file, const char *symbol, void *function, lw_error *err);

#endif
