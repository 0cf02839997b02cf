/** Config files and their Pareto fronts. A loaded file never changes, so threads may share it. */
#ifndef LEEWAY_CONFIG_H
#define LEEWAY_CONFIG_H

#include <stddef.h>

#include "leeway/status.h"

typedef struct lw_config_file lw_config_file;

/** One config, with the figures that the file states for it. Belongs to its file. */
typedef struct lw_point {
    size_t index; /**< Its position in the file; the baseline is 0. */
    const char *name;
    double speedup;
    double energy;   /**< A gain, like the speedup: higher is better. */
    double accuracy; /**< Percent. */
    double loss;     /**< Points of accuracy below the baseline. */
    /** The 95% confidence interval of the loss; NaN where the file gives none. A limit on the loss
     * is held against its upper end. */
    double loss_low, loss_high;
} lw_point;

typedef enum lw_front {
    LW_FRONT_SPEEDUP = 0,
    LW_FRONT_ENERGY = 1,
    LW_FRONT_JOINT = 2,
} lw_front;

/**
 * Read a config file and build its fronts.
 *
 * @param[out] out Release with lw_config_destroy(). NULL on failure.
 * @param[out] err Gives file, line and the offending word.
 * @return LW_OK, LW_IO, LW_INVALID, LW_UNSUPPORTED (a newer format) or LW_NO_MEMORY.
 */
LW_API lw_status lw_config_load(const char *path, lw_config_file **out, lw_error *err);

/** Accepts NULL. Destroy the sessions that use the file first. */
LW_API void lw_config_destroy(lw_config_file *file);

/** The number of configs: at least one. */
LW_API size_t lw_config_count(const lw_config_file *file);

/** How `leeway tune` or `leeway profile` measured the figures, as a line of text; else "". */
LW_API const char *lw_config_method(const lw_config_file *file);

/** The path of the config file's refitted weights; NULL if it has none. */
LW_API const char *lw_config_weights(const lw_config_file *file);

/** What a config changes, as a line of text; "" if nothing. NULL past the end. */
LW_API const char *lw_config_changes(const lw_config_file *file, size_t index);

/** The path of the model that a config runs in the first one's place; NULL if there is none. */
LW_API const char *lw_config_sibling(const lw_config_file *file, size_t index);

/**
 * The numbers of the few samples that a config hurt most, the worst first. Only the file that
 * lw_tune() or lw_config_measure() returns has any.
 */
LW_API const size_t *lw_config_hurt_samples(const lw_config_file *file, size_t index,
                                            size_t *count);

/** Configs in file order; NULL past the end. */
LW_API const lw_point *lw_config_point(const lw_config_file *file, size_t index);

/** Points of a front, from the baseline towards greater loss; NULL past the end. */
LW_API const lw_point *lw_front_point(const lw_config_file *file, lw_front front, size_t index);

/** The first point of the speedup front that reaches `goal`, else its last. */
LW_API const lw_point *lw_front_by_speedup(const lw_config_file *file, double goal);

/** The first point of the energy front that reaches `goal`, else its last. */
LW_API const lw_point *lw_front_by_energy(const lw_config_file *file, double goal);

/** The fastest point that loses at most `goal`, by its interval if it has one; else the baseline.
 */
LW_API const lw_point *lw_front_by_loss(const lw_config_file *file, double goal);

#endif
