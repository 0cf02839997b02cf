/* Copies a model's bytes, less the large raw data, and lets protobuf-c parse the copy. */
#include "runtime/onnx/wire.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

enum { VARINT = 0, FIXED_64 = 1, DELIMITED = 2, FIXED_32 = 5 };
enum { IN_MODEL, IN_GRAPH, IN_TENSOR };

/* The field that leads on from each of those: graph, initializer and raw_data. */
static const uint64_t next_fields[] = {7, 5, 9};

typedef struct span {
    const uint8_t *at, *end;
} span;

typedef struct stripper {
    lw_parsed_model *parsed;
    size_t least_borrowed;
    uint8_t *to;
    bool lacks_memory;
} stripper;

static bool read_varint(span *s, uint64_t *out)
{
    *out = 0;
    for (int shift = 0; shift < 70 && s->at < s->end; shift += 7) {
        *out |= (uint64_t)(*s->at & 0x7f) << shift;
        if (*s->at++ < 0x80)
            return true;
    }
    return false;
}

/* `payload` gets the bytes after the key and the length, and `length_at` where the key ends. */
static bool read_field(span *s, uint64_t *key, const uint8_t **length_at, span *payload)
{
    uint64_t length = 0;
    if (!read_varint(s, key))
        return false;
    const uint64_t type = *key & 7;
    *length_at = s->at;
    if (type == VARINT || type == DELIMITED ? !read_varint(s, &length)
                                            : type != FIXED_64 && type != FIXED_32)
        return false;
    length = type == DELIMITED ? length : type == FIXED_64 ? 8 : type == FIXED_32 ? 4 : 0;
    if (length > (uint64_t)(s->end - s->at))
        return false;
    *payload = (span){s->at, s->at + length};
    s->at = payload->end;
    return true;
}

static void copy(stripper *s, const uint8_t *first, const uint8_t *end)
{
    memcpy(s->to, first, (size_t)(end - first));
    s->to += end - first;
}

/* A message only shrinks, so its new length fits the bytes of the old one. */
static void write_padded_varint(uint8_t *to, const uint8_t *end, size_t value)
{
    for (; to < end; value >>= 7, to++)
        *to = (uint8_t)((value & 0x7f) | (to + 1 < end ? 0x80 : 0));
}

static bool add_initializer(lw_parsed_model *parsed)
{
    ProtobufCBinaryData *all =
        lw_pool_grow(&parsed->pool, parsed->borrowed, parsed->count, sizeof *all);
    if (all) {
        parsed->borrowed = all;
        all[parsed->count++] = (ProtobufCBinaryData){0};
    }
    return all != NULL;
}

// NOLINTNEXTLINE(misc-no-recursion): three levels deep
static bool strip(stripper *s, span message, int level)
{
    s->lacks_memory = level == IN_TENSOR && !add_initializer(s->parsed);
    if (s->lacks_memory)
        return false;
    while (message.at < message.end) {
        const uint8_t *start = message.at;
        const uint8_t *length_at = NULL;
        uint64_t key = 0;
        span payload;
        if (!read_field(&message, &key, &length_at, &payload))
            return false;
        const size_t size = (size_t)(payload.end - payload.at);
        if (key != (next_fields[level] << 3 | DELIMITED)) {
            copy(s, start, payload.end);
        } else if (level == IN_TENSOR) {
            const bool borrows = size >= LW_MAX(s->least_borrowed, 1);
            s->parsed->borrowed[s->parsed->count - 1] =
                (ProtobufCBinaryData){size, borrows ? (uint8_t *)payload.at : NULL};
            copy(s, start, borrows ? start : payload.end);
        } else {
            copy(s, start, payload.at);
            uint8_t *inner = s->to;
            if (!strip(s, payload, level + 1))
                return false;
            write_padded_varint(inner - (payload.at - length_at), inner, (size_t)(s->to - inner));
        }
    }
    return true;
}

static void attach_raw_data(const lw_parsed_model *parsed)
{
    for (size_t i = 0; i < parsed->count; i++) {
        LwOnnx__Tensor *tensor = parsed->proto->graph->initializer[i];
        if (!parsed->borrowed[i].data)
            continue;
        free(tensor->raw_data.data); /* of a field that stands twice, the last counts */
        tensor->has_raw_data = true;
        tensor->raw_data = parsed->borrowed[i];
    }
}

lw_status lw_parse_model(const void *data, size_t size, size_t least_borrowed, lw_parsed_model *out)
{
    *out = (lw_parsed_model){0};
    uint8_t *stripped = lw_pool_alloc(&out->pool, size, 1); /* only the used pages are resident */
    stripper s = {out, least_borrowed, stripped, !stripped};
    if (stripped && size > 0 && strip(&s, (span){data, (const uint8_t *)data + size}, IN_MODEL))
        out->proto = lw_onnx__model__unpack(NULL, (size_t)(s.to - stripped), stripped);
    lw_pool_free(&out->pool, stripped);
    if (!out->proto || !out->proto->graph || out->proto->graph->n_initializer != out->count) {
        out->count = 0;
        return s.lacks_memory ? LW_NO_MEMORY : LW_INVALID;
    }
    attach_raw_data(out);
    return LW_OK;
}

void lw_parsed_model_release(lw_parsed_model *parsed)
{
    for (size_t i = 0; i < parsed->count; i++)
        if (parsed->borrowed[i].data)
            parsed->proto->graph->initializer[i]->raw_data = (ProtobufCBinaryData){0};
    if (parsed->proto)
        lw_onnx__model__free_unpacked(parsed->proto, NULL);
    lw_pool_release(&parsed->pool);
    *parsed = (lw_parsed_model){0};
}
