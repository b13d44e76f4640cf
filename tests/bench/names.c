/* Nanoseconds to parse a name, and to match one against 10 and against 10,000 rules, as JSON.
 * Usage: names COUNT. peers/Names.java does the same with Apache Pulsar's classes. */
#include <plerion/helpers.h>
#include <plerion/registry.h>

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MATCHED_NAMES = 1000, SYSTEM_EVERY = 10 };

static double now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static plr_bytes make_name(size_t i)
{
    char *text;
    if ((i % SYSTEM_EVERY
             ? asprintf(&text, "persistent://tenant-%zu/ns-%zu/orders-%zu-partition-%zu", i % 97,
                        i % 13, i, i % 8)
             : asprintf(&text, "persistent://tenant-%zu/ns-%zu/__change_events", i % 97, i)) < 0)
        errx(1, "out of memory");
    return plr_bytes_of(text);
}

static double time_parsing(const plr_bytes *texts, size_t count, plr_topic_name *names)
{
    double start = now_ns();
    for (size_t i = 0; i < count; i++)
        if (plr_topic_name_parse(texts[i], &names[i % MATCHED_NAMES], NULL) != PLR_OK)
            errx(1, "%.*s was refused", PLR_PRINT(texts[i]));
    return (now_ns() - start) / (double)count;
}

/* A third each of exact names, prefixes and suffixes. */
static plr_registry *make_registry(size_t rules)
{
    plr_registry *registry = plr_registry_new();
    for (size_t i = 0; i < rules; i++) {
        char text[32];
        snprintf(text, sizeof text, "__plugin%zu_%s", i * 7919 % 10007, i % 3 == 1 ? "" : "state");
        plr_error error;
        if (plr_registry_add(
                registry, "bench",
                PLR_OPTIONS(plr_rule, .match = (plr_match)(i % 3), .text = plr_bytes_of(text)),
                &error) != PLR_OK)
            errx(1, "%s", error.reason);
    }
    return registry;
}

static double time_matching(size_t rules, const plr_topic_name *names, size_t count)
{
    plr_registry *registry = make_registry(rules);
    size_t matched = 0;
    double start = now_ns();
    for (size_t i = 0; i < count; i++)
        matched += plr_registry_match(registry, &names[i % MATCHED_NAMES], NULL);
    double each = (now_ns() - start) / (double)count;
    if (matched != count / SYSTEM_EVERY)
        errx(1, "%zu names matched, not %zu", matched, count / SYSTEM_EVERY);
    plr_registry_free(registry);
    return each;
}

int main(int argument_count, char **arguments)
{
    size_t count = argument_count == 2 ? strtoul(arguments[1], NULL, 10) : 0;
    if (!count || count % MATCHED_NAMES)
        errx(2, "usage: names COUNT, a multiple of %d", MATCHED_NAMES);
    static plr_topic_name names[MATCHED_NAMES];
    static plr_bytes *texts;
    texts = calloc(count, sizeof *texts);
    for (size_t i = 0; i < count; i++)
        texts[i] = make_name(i);

    double parse = time_parsing(texts, count, names);
    printf("{\"parse\": %.2f, \"match_10\": %.2f, \"match_10000\": %.2f}\n", parse,
           time_matching(10, names, 10 * count), time_matching(10000, names, 10 * count));
    return 0;
}
