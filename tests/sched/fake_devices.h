/* Devices whose memory is the heap's, and which count what is copied. */
#ifndef LW_TESTS_SCHED_FAKE_DEVICES_H
#define LW_TESTS_SCHED_FAKE_DEVICES_H

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "sched/tree/tree.h"
#include "tests/support/support.h"

static atomic_size_t copied_bytes, unified_blocks, live_blocks;

static void select_fake(const lw_device *self)
{
    (void)self;
}

static void *acquire_fake(const lw_device *self, size_t bytes, bool unified)
{
    (void)self;
    unified_blocks += unified;
    live_blocks++;
    return calloc(bytes, 1);
}

static void release_fake(const lw_device *self, void *block)
{
    (void)self;
    live_blocks--;
    free(block);
}

static lw_status copy_fake(const lw_device *self, lw_address to, lw_address from, size_t bytes,
                           lw_error *err)
{
    (void)self;
    (void)err;
    copied_bytes += bytes;
    memmove(lw_pointer_to(to), lw_pointer_to(from), bytes);
    return LW_OK;
}

#define FAKE(name, kind, number, shares_ram)                                             \
    {                                                                                    \
        name, kind, number, 1 << 30, shares_ram, select_fake, select_fake, acquire_fake, \
            release_fake, copy_fake, NULL                                                \
    }

static const lw_device fakes[] = {FAKE("card", LW_GPU, 0, false),
                                  FAKE("integrated", LW_GPU, 1, true),
                                  FAKE("board", LW_ACCELERATOR, 0, false)};
static const lw_device *const fake_list[] = {&fakes[0], &fakes[1], &fakes[2]};

/* Opens a tree with the first `devices` fakes. `cpus` is a synthetic hwloc topology, or NULL. */
static inline lw_devices *open_tree(const char *path, const char *cpus, size_t devices)
{
    lw_devices *tree = NULL;
    if (cpus)
        setenv("HWLOC_SYNTHETIC", cpus, 1);
    assert_ok(lw_tree_open(path, (lw_device_list){fake_list, devices, false}, &tree, &last_error));
    unsetenv("HWLOC_SYNTHETIC");
    return tree;
}

#define EXAMPLE_TREE SOURCE_DIR "/configs/devices/big-little.txt"

#endif
