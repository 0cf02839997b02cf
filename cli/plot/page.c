#include "cli/plot/page.h"

#include <string.h>

#include "cli/plot/chart.h"

static const char head[] =
    "<!DOCTYPE html>\n<html lang='en'>\n<meta charset='utf-8'>\n"
    "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
    "<meta http-equiv='Content-Security-Policy' content=\"default-src 'none'; "
    "style-src 'unsafe-inline'\">\n"
    "<style>\n"
    "body { font: 15px/1.5 sans-serif; color: #222; background: #fff; max-width: 860px;\n"
    "       margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }\n"
    "svg { max-width: 100%; height: auto; margin-top: 1.5em; break-inside: avoid }\n"
    "table { border-collapse: collapse; width: 100% }\n"
    "th, td { text-align: right; padding: .3em .6em; border-bottom: 1px solid #ddd }\n"
    "th:first-child, td:first-child, .text { text-align: left }\n"
    ".warning { background: #fff4d6; border-left: 4px solid #e69f00; padding: .5em .8em }\n"
    "</style>\n";

void begin_page(FILE *stream, const char *title, const char *path)
{
    fputs(head, stream);
    for (int i = 0; i < 2; i++) {
        fprintf(stream, "<%s>%s ", i ? "h1" : "title", title);
        print_markup_text(stream, basename(path));
        fprintf(stream, "</%s>\n", i ? "h1" : "title");
    }
}

void warn_of_simulated_clock(FILE *stream)
{
    fputs("<p class='warning'>The clock was simulated: every op was stretched by the highest "
          "clock over the present one.</p>\n",
          stream);
}

void end_page(FILE *stream)
{
    fputs("</html>\n", stream);
}
