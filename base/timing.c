#include "base/timing.h"

#include <math.h>
#include <stdint.h>
#include <time.h>

#include "base/arith.h"

double lw_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* Quickselect, since qsort may allocate and this runs inside batches. */
double lw_quantile(double *values, size_t count, double share)
{
    int64_t low = 0;
    int64_t high = (int64_t)count - 1;
    const int64_t rank = lw_clamp((int64_t)ceil(share * (double)count) - 1, low, high);
    while (low < high) {
        const double pivot = values[rank];
        int64_t left = low;
        int64_t right = high;
        while (left <= right) {
            while (values[left] < pivot)
                left++;
            while (values[right] > pivot)
                right--;
            if (left <= right) {
                const double moved = values[left];
                values[left++] = values[right];
                values[right--] = moved;
            }
        }
        if (right < rank)
            low = left;
        if (left > rank)
            high = right;
    }
    return values[rank];
}

void lw_spin_until(double seconds)
{
    while (lw_now() < seconds)
        continue;
}
