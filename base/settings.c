#include "base/settings.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/arith.h"
#include "base/text.h"

lw_status lw_parse_deadline(const char *text, lw_deadline *inout, lw_error *err)
{
    static const struct {
        const char *suffix;
        double factor;
    } units[] = {{"ms", 1}, {"", 1}, {"us", 1e-3}, {"s", 1e3}, {"x", 1}};
    if (!text)
        return LW_OK;
    char number[64];
    const size_t digits = strspn(text, "0123456789.+-eE");
    const char *suffix = text + digits + strspn(text + digits, " ");
    snprintf(number, sizeof number, "%.*s", (int)LW_MIN(digits, sizeof number), text);
    for (size_t i = 0; i < LW_COUNT(units); i++) {
        double value = 0;
        if (strcasecmp(suffix, units[i].suffix) == 0 && lw_parse_number(number, &value) &&
            value > 0) {
            *inout = (lw_deadline){value * units[i].factor, strcmp(units[i].suffix, "x") == 0};
            return LW_OK;
        }
    }
    return lw_fail(err, LW_INVALID,
                   "deadline '%s' is neither a time, such as 20ms, nor a factor, such as 1.2x",
                   text);
}

lw_status lw_parse_max_loss(const char *text, double *inout, lw_error *err)
{
    if (!text || (lw_parse_number(text, inout) && *inout >= 0))
        return LW_OK;
    return lw_fail(err, LW_INVALID, "max loss '%s' is not a number of points, 0 or more", text);
}

lw_status lw_parse_seed(const char *text, uint64_t *inout, lw_error *err)
{
    int64_t seed = 0;
    if (text && !lw_parse_integer(text, 0, INT64_MAX, &seed))
        return lw_fail(err, LW_INVALID, "seed '%s' is not a whole number from 0 to 2^53", text);
    *inout = text ? (uint64_t)seed : *inout;
    return LW_OK;
}
