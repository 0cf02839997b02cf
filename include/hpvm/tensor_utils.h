/* Another name for tensorUtils.h. */
#include "tensorUtils.h"
