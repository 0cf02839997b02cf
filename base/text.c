#include "base/text.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"

static const char blanks[] = " \t\v\f";
static const size_t largest_file = (size_t)256 << 20;

lw_status lw_text_open(lw_text *text, const char *path, lw_error *err)
{
    *text = (lw_text){.path = path};
    size_t size = 0;
    LW_TRY(lw_file_read(path, largest_file, &text->data, &size, err));
    if (strlen(text->data) != size) {
        lw_text_close(text);
        return lw_fail(err, LW_INVALID,
                       "%s: not plain text (it holds NUL bytes; if it is UTF-16, save it as UTF-8)",
                       path);
    }
    const bool has_bom = strncmp(text->data, "\xef\xbb\xbf", 3) == 0;
    text->next_line = text->data + (has_bom ? 3 : 0);
    return LW_OK;
}

lw_status lw_text_read(lw_text *text, const char *path, const char *source, lw_error *err)
{
    if (!source)
        return lw_text_open(text, path, err);
    char *data = strdup(source);
    *text = (lw_text){.path = path, .data = data, .next_line = data};
    return data ? LW_OK : lw_out_of_memory(err);
}

void lw_text_close(lw_text *text)
{
    free(text->data);
    text->data = NULL;
}

char *lw_text_next_whole_line(lw_text *text)
{
    while (*text->next_line) {
        char *line = text->next_line + strspn(text->next_line, blanks);
        char *end = line + strcspn(line, "\r\n");
        text->next_line = end + (end[0] != '\0') + (end[0] == '\r' && end[1] == '\n');
        text->line++;
        while (end > line && strchr(blanks, end[-1]))
            end--;
        *end = '\0';
        if (*line && *line != '#')
            return line;
    }
    return NULL;
}

bool lw_text_next_line(lw_text *text)
{
    char *line = lw_text_next_whole_line(text);
    if (line) {
        line[strcspn(line, "#")] = '\0';
        text->next_word = line;
    }
    return line != NULL;
}

const char *lw_text_next_word(lw_text *text)
{
    char *word = text->next_word;
    if (!*word)
        return NULL;
    char *end = word + strcspn(word, blanks);
    text->next_word = end + strspn(end, blanks);
    *end = '\0';
    return word;
}

/* The C library returns its built-in object for "C", so this cannot fail and needs no freeing. */
static locale_t c_locale(void)
{
    return newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

bool lw_parse_number(const char *word, double *out)
{
    if (!*word || word[strspn(word, "0123456789+-.eE")] != '\0')
        return false;
    char *end = NULL;
    *out = strtod_l(word, &end, c_locale());
    return *end == '\0' && isfinite(*out);
}

bool lw_parse_integer(const char *word, int64_t low, int64_t high, int64_t *out)
{
    double value = 0;
    if (!lw_parse_number(word, &value) || value != floor(value) || fabs(value) > 0x1p53)
        return false;
    *out = (int64_t)value;
    return *out >= low && *out <= high;
}

const char *lw_environment(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

lw_decimal_string lw_number_text(const char *format, ...)
{
    lw_decimal_string out;
    locale_t previous = uselocale(c_locale());
    va_list arguments;
    va_start(arguments, format);
    // NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it is started just above
    vsnprintf(out.text, sizeof out.text, format, arguments);
    va_end(arguments);
    uselocale(previous);
    return out;
}

lw_utf8_char lw_next_utf8(const char **text)
{
    const unsigned char *c = (const unsigned char *)*text;
    const size_t length = *c < 0x80 ? 1 : *c < 0xe0 ? 2 : *c < 0xf0 ? 3 : 4;
    /* The second byte's range rules out overlong forms, surrogates and values above U+10FFFF. */
    const int low = *c == 0xe0 ? 0xa0 : *c == 0xf0 ? 0x90 : 0x80;
    const int high = *c == 0xed ? 0x9f : *c == 0xf4 ? 0x8f : 0xbf;
    bool is_valid = length == 1 || (*c >= 0xc2 && *c <= 0xf4 && c[1] >= low && c[1] <= high);
    for (size_t i = 2; is_valid && i < length; i++)
        is_valid = (c[i] & 0xc0) == 0x80;
    lw_utf8_char out = {""};
    if (is_valid)
        memcpy(out.text, c, length);
    else
        snprintf(out.text, sizeof out.text, "%%%02X", *c);
    *text += is_valid ? length : 1;
    return out;
}

void lw_print_escaped_word(FILE *stream, const char *text)
{
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        fprintf(stream, *c <= ' ' || *c == '#' || *c == '%' ? "%%%02X" : "%c", *c);
}

bool lw_unescape_word(char *word)
{
    char *to = word;
    for (; *word; word++) {
        if (*word != '%') {
            *to++ = *word;
            continue;
        }
        if (strspn(word + 1, "0123456789abcdefABCDEF") < 2 || strncmp(word, "%00", 3) == 0)
            return false;
        *to++ = (char)strtol((char[]){word[1], word[2], '\0'}, NULL, 16);
        word += 2;
    }
    *to = '\0';
    return true;
}
