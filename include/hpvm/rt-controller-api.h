/* The controller, which chooses the config that the wrapper calls follow. */
#ifndef LEEWAY_HPVM_RT_CONTROLLER_API_H
#define LEEWAY_HPVM_RT_CONTROLLER_API_H

#include "tensor.h"

/* Reads the config file and the LEEWAY_* variables afresh. A bad file is reported when it is used.
 */
HPVM_API void llvm_hpvm_initializeRuntimeController(const char *config_path);

/* Writes profile_info.txt, if a batch has ended. */
HPVM_API void llvm_hpvm_clearRuntimeController(void);

/*
 * Ends a batch: scores `result` against the uint32 labels `start` to `end` - 1 of a file (unless
 * that is NULL), rewrites final_accuracy, and chooses the next config. The first takes its policy
 * from LEEWAY_POLICY and LEEWAY_DEADLINE, and the others from their names.
 */
#define HPVM_HOOK void *result, const char *labels_path, int start, int end
HPVM_API void llvm_hpvm_invokeRtControl(HPVM_HOOK);
HPVM_API void llvm_hpvm_invokeRtControl_BASE(HPVM_HOOK);
HPVM_API void llvm_hpvm_invokeRtControl_ITERATE(HPVM_HOOK);
HPVM_API void llvm_hpvm_invokeRtControl_ADJUST(HPVM_HOOK);
HPVM_API void llvm_hpvm_invokeRtControl_ADJUST_PR(HPVM_HOOK);
HPVM_API void llvm_hpvm_invokeRtControl_SLOWDOWN(HPVM_HOOK);
HPVM_API void llvm_hpvm_invokeRtControl_SLOWDOWN_PR(HPVM_HOOK);
HPVM_API void llvm_hpvm_invokeRtControl_RAND(HPVM_HOOK);

/*
 * Ends a batch of an image pipeline. Unless `gold` is NULL, appends each image's PSNR and SSIM to
 * psnr.txt and ssim.txt. `gold` has as many images as `result`, or else those from `start` on
 * count.
 */
HPVM_API void llvm_hpvm_imgInvokeRtControl(void *result, void *gold, int start, int end);

/* Leeway's own. A name lasts until the controller is next initialised or cleared. */

/* NULL without a config file. */
HPVM_API const char *leeway_currentConfig(void);

/* Gives 0, and changes nothing, if there is no such config. A policy may move on at the next hook.
 */
HPVM_API int leeway_setConfig(const char *name);

/* Moves along the speedup front, back if `steps` is negative, and gives the new config. */
HPVM_API const char *leeway_stepConfig(int steps);

#endif
