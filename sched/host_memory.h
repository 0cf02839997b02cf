/* The allocator for tensors in main memory. */
#ifndef LW_SCHED_HOST_MEMORY_H
#define LW_SCHED_HOST_MEMORY_H

#include "base/memory.h"

/* Its pages are resident from the start, so that no batch pays for a page fault. */
extern const lw_allocator lw_host_allocator;

#endif
