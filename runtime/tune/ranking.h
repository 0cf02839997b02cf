/* Which of a layer's input channels matter least, once the others are refitted to stand in. */
#ifndef LW_RUNTIME_TUNE_RANKING_H
#define LW_RUNTIME_TUNE_RANKING_H

#include "runtime/tune/design.h"

/*
 * Scores each channel by how late it would be dropped. `design` must cover all the op's channels.
 * False when memory is short.
 */
bool lw_rank_channels(const lw_algebra *algebra, const lw_op *op, const lw_design *design,
                      double *scores);

#endif
