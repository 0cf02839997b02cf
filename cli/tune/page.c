/* A measured front as one page. */
#include <string.h>

#include "cli/plot/chart.h"
#include "cli/plot/front_chart.h"
#include "cli/plot/page.h"
#include "cli/tune/job.h"

static void print_text_cell(FILE *stream, const char *text)
{
    fputs("<td class='text'>", stream);
    print_markup_text(stream, text);
}

static void print_figures(FILE *stream, const lw_config_file *file)
{
    fputs("<table>\n<tr><th>Config<th>Speedup<th>Loss<th>95%&nbsp;interval<th class='text'>What it "
          "changes\n",
          stream);
    const lw_point *p = NULL;
    for (size_t i = 0; (p = lw_config_point(file, i)); i++) {
        fputs("<tr>", stream);
        print_text_cell(stream, p->name);
        fprintf(stream, "<td>%.2fx<td>%.2f<td>", p->speedup, p->loss);
        if (i > 0)
            fprintf(stream, "%.2f&nbsp;to&nbsp;%.2f", p->loss_low, p->loss_high);
        print_text_cell(stream, lw_config_changes(file, i));
        fputc('\n', stream);
    }
    fputs("</table>\n", stream);
}

static void print_hurt_samples(FILE *stream, const measuring_job *job)
{
    fputs("<h2>The samples that suffer most</h2>\n<table>\n<tr><th>Config<th class='text'>The "
          "worst first\n",
          stream);
    for (size_t i = 1; i < lw_config_count(job->result); i++) {
        size_t count = 0;
        const size_t *hurt = lw_config_hurt_samples(job->result, i, &count);
        fputs("<tr>", stream);
        print_text_cell(stream, lw_config_point(job->result, i)->name);
        print_text_cell(stream, count > 0 ? "" : "none");
        for (size_t k = 0; k < count; k++) {
            const size_t sample = sample_in_files(job, hurt[k]);
            const image_folder *pictures = &job->feeds.source.image_folder;
            fputs(k > 0 ? ", " : "", stream);
            if (pictures->count > 0)
                print_markup_text(stream, picture_name(pictures, sample));
            else
                fprintf(stream, "%zu", sample);
        }
        fputc('\n', stream);
    }
    fputs("</table>\n", stream);
}

void print_front_page(FILE *stream, const measuring_job *job)
{
    begin_page(stream, "The front of", lw_model_describe(job->model)->path);
    for (size_t i = 0; i < job->warning_count; i++) {
        fputs("<p class='warning'>", stream);
        print_markup_text(stream, job->warnings[i]);
        fputs("</p>\n", stream);
    }
    fprintf(stream, "<p>Leeway %s measured ", lw_version());
    print_markup_text(stream, lw_config_method(job->result));
    fputs(".</p>\n", stream);
    plot_front(stream, job->result, basename(job->output));
    print_figures(stream, job->result);
    print_hurt_samples(stream, job);
    end_page(stream);
}
