/* Reading line-based text files as people write them: any line ending, a BOM, # comments. */
#ifndef LW_BASE_TEXT_H
#define LW_BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

typedef struct lw_text {
    const char *path; /* borrowed */
    char *data;
    char *next_line;
    char *next_word;
    size_t line; /* counted from 1 */
} lw_text;

lw_status lw_text_open(lw_text *text, const char *path, lw_error *err);
/* Takes a copy of `source` as the content of `path`. If `source` is NULL, opens the file. */
lw_status lw_text_read(lw_text *text, const char *path, const char *source, lw_error *err);
void lw_text_close(lw_text *text);

/* Moves to the next line that is not blank or a comment. False at the end of the file. */
bool lw_text_next_line(lw_text *text);

/* The same, but returns the trimmed line, or NULL. Here # starts a comment only at the start. */
char *lw_text_next_whole_line(lw_text *text);

/* The line's next word, or NULL at its end. The word is valid until lw_text_close(). */
const char *lw_text_next_word(lw_text *text);

/* LW_INVALID, with "PATH:LINE: " before the message. */
#define lw_text_fail(text, err, ...)                                                             \
    (lw_error_set(err, __VA_ARGS__), lw_error_prefix(err, "%s:%zu", (text)->path, (text)->line), \
     LW_INVALID)

/* The whole word must be a finite decimal number, whatever the locale. */
bool lw_parse_number(const char *word, double *out);

/* The same, for a whole number from `low` to `high`. */
bool lw_parse_integer(const char *word, int64_t low, int64_t high, int64_t *out);

/* Formats a number as printf does in the C locale. Pass the result's `.text` straight on. */
typedef struct lw_decimal_string {
    char text[64];
} lw_decimal_string;
LW_PRINTF(1) lw_decimal_string lw_number_text(const char *format, ...);
#define lw_decimal_text(value) lw_number_text("%f", (double)(value))
#define lw_rounded_text(value, decimals) lw_number_text("%.*f", decimals, (double)(value))

/*
 * Takes one character from a name, for output that must be UTF-8. Names come from users' files, so
 * a byte may be invalid UTF-8. Such a byte becomes "%XX", which keeps different names apart.
 */
typedef struct lw_utf8_char {
    char text[5];
} lw_utf8_char;
lw_utf8_char lw_next_utf8(const char **text);

/* Any text as one word: blanks, controls, # and % become %XX. Undoing it fails on a bad escape. */
void lw_print_escaped_word(FILE *stream, const char *text);
bool lw_unescape_word(char *word);

/* An environment variable; NULL if it is unset or empty. */
const char *lw_environment(const char *name);

#endif
