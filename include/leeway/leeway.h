/** Leeway's whole C API. */
#ifndef LEEWAY_LEEWAY_H
#define LEEWAY_LEEWAY_H

#include "leeway/balancer.h"
#include "leeway/boxes.h"
#include "leeway/causes.h"
#include "leeway/clocks.h"
#include "leeway/cluster.h"
#include "leeway/config.h"
#include "leeway/dataset.h"
#include "leeway/devices.h"
#include "leeway/emit.h"
#include "leeway/frames.h"
#include "leeway/machine.h"
#include "leeway/model.h"
#include "leeway/regions.h"
#include "leeway/scheduler.h"
#include "leeway/scores.h"
#include "leeway/session.h"
#include "leeway/sparse.h"
#include "leeway/statistics.h"
#include "leeway/status.h"
#include "leeway/tensor.h"
#include "leeway/tune.h"

#endif
