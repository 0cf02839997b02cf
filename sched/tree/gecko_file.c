/* Gecko's config file: one record per line, with fields split at ';' and items at ','. */
#include <string.h>
#include <strings.h>

#include "base/arith.h"
#include "base/text.h"
#include "sched/tree/tree.h"

enum { MOST_FIELDS = 16, MOST_COPIES = 4096 };

typedef struct field {
    const char *key; /* NULL once the field has been consumed */
    char *items;
} field;

typedef struct record {
    lw_devices *tree;
    field fields[MOST_FIELDS];
    size_t count;
    lw_error *err;
} record;

/* The next part that is not empty, without the blanks around it; NULL at the end. */
static char *next_part(char **rest, const char *separator)
{
    while (*rest) {
        char *part = strsep(rest, separator);
        part += strspn(part, " \t");
        for (char *end = part + strlen(part); end > part && strchr(" \t", end[-1]);)
            *--end = '\0';
        if (*part)
            return part;
    }
    return NULL;
}

static field *take(record *r, const char *key)
{
    for (field *f = r->fields; f < r->fields + r->count; f++) {
        if (f->key && strcasecmp(f->key, key) == 0) {
            f->key = NULL;
            return f;
        }
    }
    return NULL;
}

/* Consumes a field, and gives its first item, or NULL if absent. `rest` allows further items. */
static lw_status take_value(record *r, const char *key, bool is_required, char **rest,
                            const char **out)
{
    field *f = take(r, key);
    *out = f ? next_part(&f->items, ",") : NULL;
    if (!*out)
        return f || is_required ? lw_fail(r->err, LW_INVALID, "'%s,VALUE' is missing", key) : LW_OK;
    if (rest)
        *rest = f->items;
    const char *extra = rest ? NULL : next_part(&f->items, ",");
    return extra ? lw_fail(r->err, LW_INVALID, "'%s' takes one value, but '%s' follows '%s'", key,
                           extra, *out)
                 : LW_OK;
}

static lw_status take_integer(record *r, const char *key, int64_t least, int64_t most,
                              int64_t *inout)
{
    const char *text = NULL;
    LW_TRY(take_value(r, key, false, NULL, &text));
    if (text && !lw_parse_integer(text, least, most, inout))
        return lw_fail(r->err, LW_INVALID, "%s '%s' is not a whole number from %lld to %lld", key,
                       text, (long long)least, (long long)most);
    return LW_OK;
}

/* Reads a number with a unit such as GB or GB/s, as bytes. Without a unit it is times `usual`. */
static lw_status take_amount(record *r, const char *key, double usual, double *inout)
{
    static const char prefixes[] = "BKMGTP";
    const char *text = NULL;
    LW_TRY(take_value(r, key, false, NULL, &text));
    if (!text)
        return LW_OK;
    char digits[32];
    const int length = (int)strspn(text, "0123456789.");
    snprintf(digits, sizeof digits, "%.*s", length, text);
    const char *unit = text + length + strspn(text + length, " ");
    const char *prefix = *unit ? strchr(prefixes, *unit & ~0x20) : NULL;
    if (!lw_parse_number(digits, inout) ||
        (*unit && (!prefix || unit[1 + strspn(unit + 1, "iBb/ps")])))
        return lw_fail(r->err, LW_INVALID, "%s '%s' is not an amount such as 4GB", key, text);
    *inout *= prefix ? (double)((uint64_t)1 << 10 * (prefix - prefixes)) : usual;
    return LW_OK;
}

static lw_status take_kind(record *r, lw_location_kind *out)
{
    static const struct {
        const char *name;
        lw_location_kind kind;
    } kinds[] = {{"x32", LW_CPU},
                 {"x64", LW_CPU},
                 {"NVIDIA", LW_GPU},
                 {"OpenCL", LW_ACCELERATOR},
                 {"Unified_Memory", LW_UNIFIED_MEMORY},
                 {"Permanent_Storage", LW_STORAGE}};
    const char *name = NULL;
    char *variant = NULL;
    LW_TRY(take_value(r, "kind", true, &variant, &name));
    for (size_t i = 0; i < LW_COUNT(kinds); i++) {
        *out = kinds[i].kind;
        if (strcasecmp(name, kinds[i].name) == 0)
            return *out == LW_ACCELERATOR ? lw_tree_add_opencl(r->tree, r->err) : LW_OK;
    }
    lw_error_set(r->err, "'%s' is not among the kinds:", name);
    for (size_t i = 0; i < LW_COUNT(kinds); i++)
        lw_error_append(r->err, "%s %s", i > 0 ? "," : "", kinds[i].name);
    return LW_INVALID;
}

static lw_status read_type(record *r)
{
    const double gigabyte = 1 << 30;
    lw_location type = {0};
    int64_t cores = 0;
    LW_TRY(take_value(r, "name", true, NULL, &type.type));
    LW_TRY(take_kind(r, &type.kind));
    LW_TRY(take_integer(r, "num_cores", 0, INT32_MAX, &cores));
    LW_TRY(take_amount(r, "mem", 1, &type.bytes));
    LW_TRY(take_amount(r, "size", 1, &type.bytes));
    LW_TRY(take_amount(r, "bw", gigabyte, &type.gigabytes_per_second));
    LW_TRY(take_amount(r, "bandwidth", gigabyte, &type.gigabytes_per_second));
    type.cores = (int)cores;
    type.gigabytes_per_second /= gigabyte;
    return lw_tree_add_type(r->tree, type, r->err);
}

/* The key `all` expands NAME to `count` names from NAME[start]. Without it, `count` is -1. */
typedef struct name_range {
    int64_t start, count;
} name_range;

static lw_status take_range(record *r, name_range *out)
{
    *out = (name_range){0, 1};
    LW_TRY(take_integer(r, "start", 0, INT32_MAX, &out->start));
    LW_TRY(take_integer(r, "total_count", 0, MOST_COPIES, &out->count));
    out->count = take(r, "all") ? out->count : -1;
    return LW_OK;
}

static name_range range_of_kind(const lw_devices *tree, lw_location_kind kind, name_range given)
{
    if (given.count < 0 || !lw_computes(kind))
        return given;
    name_range found = {0, kind == LW_CPU ? (int64_t)tree->cpu_nodes : 0};
    for (size_t i = 0; i < tree->hardware.count; i++)
        found.count += tree->hardware.list[i]->kind == kind;
    return found;
}

static lw_error nth_name(const char *name, name_range all, int64_t n)
{
    lw_error text;
    lw_error_set(&text, all.count < 0 ? "%s" : "%s[%lld]", name, (long long)all.start + n);
    return text;
}

static lw_status read_locations(record *r)
{
    const char *name = NULL;
    const char *type_name = NULL;
    const lw_location *type = NULL;
    char *rest = NULL;
    name_range all;
    LW_TRY(take_value(r, "name", true, &rest, &name));
    LW_TRY(take_value(r, "type", true, NULL, &type_name));
    LW_TRY(take_range(r, &all));
    LW_TRY(lw_tree_find_type(r->tree, type_name, &type, r->err));
    all = range_of_kind(r->tree, type->kind, all);
    for (; name; name = next_part(&rest, ","))
        for (int64_t n = 0; n < (all.count < 0 ? 1 : all.count); n++)
            LW_TRY(lw_tree_add(r->tree, nth_name(name, all, n).message, type_name,
                               &(lw_tree_node *){NULL}, r->err));
    return LW_OK;
}

static lw_status move_child(record *r, const char *name, lw_tree_node *parent, bool attaches)
{
    lw_tree_node *child = NULL;
    LW_TRY(lw_tree_find(r->tree, name, &child, r->err));
    const lw_location *above = child->about.parent;
    if (attaches && above)
        return lw_fail(r->err, LW_INVALID, "'%s' is already below '%s'", name, above->name);
    if (!attaches && above != &parent->about)
        return lw_fail(r->err, LW_INVALID, "'%s' is not below '%s'", name, parent->about.name);
    return lw_tree_attach(child, attaches ? parent : NULL, r->err);
}

/* If NAME[0] does not exist, NAME may be the devices of a machine without any: expand to nothing.
 */
static name_range range_of_name(const lw_devices *tree, const char *name, name_range given)
{
    lw_tree_node *first = NULL;
    if (given.count < 0)
        return given;
    if (lw_tree_find(tree, nth_name(name, (name_range){0, 1}, 0).message, &first, NULL) == LW_OK)
        return range_of_kind(tree, first->about.kind, given);
    bool is_absent = false;
    for (const lw_location *type = tree->types; type < tree->types + tree->type_count; type++)
        is_absent |= (type->kind == LW_GPU || type->kind == LW_ACCELERATOR) && given.start == 0 &&
                     range_of_kind(tree, type->kind, given).count == 0;
    return is_absent ? (name_range){0, 0} : given;
}

static lw_status read_hierarchy(record *r)
{
    const char *sign = NULL;
    const char *parent_name = NULL;
    lw_tree_node *parent = NULL;
    char *rest = NULL;
    name_range given;
    LW_TRY(take_value(r, "children", true, &rest, &sign));
    LW_TRY(take_value(r, "parent", true, NULL, &parent_name));
    LW_TRY(take_range(r, &given));
    LW_TRY(lw_tree_find(r->tree, parent_name, &parent, r->err));
    const char *name = next_part(&rest, ",");
    if (!name || (strcmp(sign, "+") != 0 && strcmp(sign, "-") != 0))
        return lw_fail(r->err, LW_INVALID,
                       "expected 'children,+,NAMES' or 'children,-,NAMES', at '%s'", sign);
    for (; name; name = next_part(&rest, ",")) {
        const name_range all = range_of_name(r->tree, name, given);
        for (int64_t n = 0; n < (all.count < 0 ? 1 : all.count); n++)
            LW_TRY(move_child(r, nth_name(name, all, n).message, parent, *sign == '+'));
    }
    return LW_OK;
}

static lw_status read_record(lw_devices *tree, char *line, lw_error *err)
{
    record r = {.tree = tree, .err = err};
    const char *kind = next_part(&line, ";");
    for (char *items = NULL; (items = next_part(&line, ";"));) {
        const char *key = next_part(&items, ",");
        if (key && r.count == MOST_FIELDS)
            return lw_fail(err, LW_INVALID, "'%s' is one field too many", key);
        if (key)
            r.fields[r.count++] = (field){key, items};
    }
    if (!kind)
        return LW_OK;
    const char *keys = NULL;
    if (strcasecmp(kind, "loctype") == 0) {
        keys = "name, kind, num_cores, mem or size, bw or bandwidth";
        LW_TRY(read_type(&r));
    } else if (strcasecmp(kind, "location") == 0) {
        keys = "name, type, all, start, total_count";
        LW_TRY(read_locations(&r));
    } else if (strcasecmp(kind, "hierarchy") == 0) {
        keys = "children, parent, all, start, total_count";
        LW_TRY(read_hierarchy(&r));
    } else {
        return lw_fail(err, LW_INVALID, "'%s' is not loctype, location or hierarchy", kind);
    }
    for (size_t i = 0; i < r.count; i++)
        if (r.fields[i].key)
            return lw_fail(err, LW_INVALID,
                           "'%s' is not expected; a %s has each of these at most once: %s",
                           r.fields[i].key, kind, keys);
    return LW_OK;
}

/* Ignores locations without parent or child, which lw_devices_place() may attach later. */
static lw_status find_root(lw_devices *tree, lw_error *err)
{
    for (size_t i = 0; i < tree->node_count; i++) {
        lw_tree_node *node = tree->nodes[i];
        if (node->about.parent || (!node->about.first_child && tree->node_count > 1))
            continue;
        if (tree->root)
            return lw_fail(err, LW_INVALID, "both '%s' and '%s' are at the top",
                           tree->root->about.name, node->about.name);
        tree->root = node;
    }
    if (!tree->root)
        return lw_fail(err, LW_INVALID,
                       tree->node_count ? "no hierarchy joins its locations"
                                        : "it declares no location");
    return lw_count_leaves(tree->root, &(size_t){0}, err);
}

lw_status lw_tree_read(lw_devices *tree, const char *path, lw_error *err)
{
    lw_text text;
    LW_TRY(lw_text_open(&text, path, err));
    lw_status status = LW_OK;
    while (status == LW_OK && lw_text_next_line(&text))
        status = read_record(tree, text.next_word, err);
    if (status != LW_OK)
        lw_error_prefix(err, "%s:%zu", path, text.line);
    else if ((status = find_root(tree, err)) != LW_OK)
        lw_error_prefix(err, "%s", path);
    lw_text_close(&text);
    return status;
}
