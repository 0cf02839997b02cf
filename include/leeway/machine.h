/** What Leeway would use on this machine. */
#ifndef LEEWAY_MACHINE_H
#define LEEWAY_MACHINE_H

#include <stddef.h>

#include "leeway/status.h"

/** Start from LW_MACHINE_INFO_INIT, which keeps a program valid when fields are added. */
typedef struct lw_machine_info {
    size_t size;
    const char *kernels; /**< Such as "avx2". Lasts for ever. */
    int threads;
} lw_machine_info;

#define LW_MACHINE_INFO_INIT             \
    {                                    \
        sizeof(lw_machine_info), NULL, 0 \
    }

/**
 * Fill in the defaults that a session would get. Callable from any thread.
 *
 * @return LW_OK, or LW_INVALID or LW_UNSUPPORTED for a wrong LEEWAY_* variable.
 */
LW_API lw_status lw_machine_describe(lw_machine_info *info, lw_error *err);

#endif
