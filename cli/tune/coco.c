/* COCO's annotations: a JSON object with `images`, `categories` and `annotations`. */
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "cli/pictures/name_index.h"
#include "cli/tune/boxes.h"

typedef struct reading {
    box_labels *labels;
    const image_folder *pictures;
    json_t *root;
    json_t *samples, *classes; /* by the file's ids; -1 for an image that is not in the folder */
    lw_error *err;
} reading;

/* Labelling tools write ids as numbers or as strings. "" if there is none. */
static lw_error id_of(const json_t *object, const char *key)
{
    const json_t *id = json_object_get(object, key);
    lw_error text = {""};
    if (json_is_number(id))
        lw_error_set(&text, "%.0f", json_number_value(id));
    else if (json_is_string(id))
        lw_error_set(&text, "%s", json_string_value(id));
    return text;
}

static lw_status note_id(reading *r, json_t *table, const char *list, const json_t *object,
                         json_int_t number)
{
    const lw_error id = id_of(object, "id");
    if (!*id.message || json_object_get(table, id.message))
        return lw_fail(r->err, LW_INVALID, "in '%s', the id '%s' is missing or comes twice", list,
                       id.message);
    return json_object_set_new_nocheck(table, id.message, json_integer(number)) == 0
               ? LW_OK
               : lw_out_of_memory(r->err);
}

static lw_status read_image(reading *r, const name_index *index, const json_t *image,
                            bool *is_listed)
{
    const char *name = json_string_value(json_object_get(image, "file_name"));
    size_t cursor = 0;
    size_t sample = 0;
    if (!name)
        return lw_fail(r->err, LW_INVALID, "image '%s' has no 'file_name'",
                       id_of(image, "id").message);
    if (!next_named_picture(index, name, &cursor, &sample))
        return note_id(r, r->samples, "images", image, -1);
    if (is_listed[sample] || next_named_picture(index, name, &cursor, &(size_t){0}))
        return lw_fail(r->err, LW_INVALID, "'%s' is listed twice, or fits several pictures", name);
    is_listed[sample] = true;
    for (size_t axis = 0; axis < 2; axis++) {
        const double side = json_number_value(json_object_get(image, axis ? "height" : "width"));
        r->labels->sizes[sample][axis] = side > 0 && side < 1e9 ? (size_t)side : 0;
    }
    return note_id(r, r->samples, "images", image, (json_int_t)sample);
}

static lw_status read_images(reading *r)
{
    lw_pool *pool = r->labels->pool;
    const json_t *images = json_object_get(r->root, "images");
    bool *is_listed = lw_pool_alloc(pool, r->pictures->count, sizeof *is_listed);
    r->labels->sizes = lw_pool_alloc(pool, r->pictures->count, sizeof *r->labels->sizes);
    if (!is_listed || !r->labels->sizes)
        return lw_out_of_memory(r->err);
    name_index index;
    LW_TRY(index_names(pool, r->pictures, &index, r->err));
    for (size_t i = 0; i < json_array_size(images); i++)
        LW_TRY(read_image(r, &index, json_array_get(images, i), is_listed));
    for (size_t i = 0; i < r->pictures->count; i++)
        if (!is_listed[i])
            return lw_fail(r->err, LW_INVALID, "'images' does not list %s",
                           picture_name(r->pictures, i));
    return LW_OK;
}

/* A category is the class of its name. Without names, the model must have the same ones, by rising
 * id. */
static lw_status read_categories(reading *r)
{
    const json_t *all = json_object_get(r->root, "categories");
    const class_names names = r->labels->names;
    r->labels->classes = names.count > 0 ? names.count : json_array_size(all);
    for (size_t i = 0; i < json_array_size(all); i++) {
        const json_t *category = json_array_get(all, i);
        const json_t *id = json_object_get(category, "id");
        const char *name = json_string_value(json_object_get(category, "name"));
        json_int_t class = names.count > 0 ? -1 : 0;
        if (names.count == 0 && !json_is_number(id))
            return lw_fail(
                r->err, LW_INVALID,
                "category %zu has no number as its id, so --classes must name the model's", i);
        for (size_t k = 0; names.count == 0 && k < json_array_size(all); k++)
            class += json_number_value(json_object_get(json_array_get(all, k), "id")) <
                     json_number_value(id);
        for (size_t k = 0; name && k < names.count; k++)
            class = strcasecmp(names.list[k], name) == 0 ? (json_int_t)k : class;
        LW_TRY(note_id(r, r->classes, "categories", category, class));
    }
    return LW_OK;
}

static lw_status read_annotation(reading *r, json_t *annotation, size_t index)
{
    const json_t *sample = json_object_get(r->samples, id_of(annotation, "image_id").message);
    const json_t *class = json_object_get(r->classes, id_of(annotation, "category_id").message);
    const json_t *crowd = json_object_get(annotation, "iscrowd");
    double box[4];
    if (!sample || !class)
        return lw_fail(r->err, LW_INVALID, "annotation %zu has an unknown '%s'", index,
                       sample ? "category_id" : "image_id");
    if (json_unpack(annotation, "{s[FFFF!]}", "bbox", &box[0], &box[1], &box[2], &box[3]) != 0 ||
        box[2] < 0 || box[3] < 0)
        return lw_fail(r->err, LW_INVALID,
                       "annotation %zu has no 'bbox' of left, top, width and height", index);
    if (json_integer_value(sample) < 0)
        return LW_OK;
    if (json_integer_value(class) < 0)
        return lw_fail(r->err, LW_INVALID,
                       "annotation %zu has category %s, whose name is not in --classes", index,
                       id_of(annotation, "category_id").message);
    return add_box_label(r->labels,
                         (box_label){(size_t)json_integer_value(sample),
                                     (uint32_t)json_integer_value(class),
                                     {box[0], box[1]},
                                     {box[0] + box[2], box[1] + box[3]},
                                     json_is_true(crowd) || json_number_value(crowd) != 0},
                         r->err);
}

static lw_status read_all(reading *r)
{
    static const char *const lists[] = {"images", "categories", "annotations"};
    for (size_t i = 0; i < 3; i++)
        if (!json_is_array(json_object_get(r->root, lists[i])))
            return lw_fail(r->err, LW_INVALID, "it lacks COCO's list of '%s'", lists[i]);
    if (!r->samples || !r->classes)
        return lw_out_of_memory(r->err);
    LW_TRY(read_images(r));
    LW_TRY(read_categories(r));
    const json_t *annotations = json_object_get(r->root, "annotations");
    for (size_t i = 0; i < json_array_size(annotations); i++)
        LW_TRY(read_annotation(r, json_array_get(annotations, i), i));
    return LW_OK;
}

lw_status read_coco_labels(box_labels *b, const image_folder *pictures, lw_error *err)
{
    lw_text file;
    json_error_t problem;
    LW_TRY(lw_text_open(&file, b->path, err));
    json_t *root = json_loads(file.next_line, JSON_DECODE_INT_AS_REAL, &problem);
    lw_text_close(&file);
    if (!root)
        return lw_fail(err, LW_INVALID, "%s:%d:%d: %s", b->path, problem.line, problem.column,
                       problem.text);
    reading r = {b, pictures, root, json_object(), json_object(), err};
    b->units = PICTURE_PIXELS;
    const lw_status status = read_all(&r);
    if (status != LW_OK)
        lw_error_prefix(err, "%s", b->path);
    json_decref(r.samples);
    json_decref(r.classes);
    json_decref(root);
    return status;
}
