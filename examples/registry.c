/* Names and the system-topic registry, with no host: `registry TOPIC...` says whose each topic is.
 * Every name is looked up on a thread of its own, as a broker's I/O threads would. */
#include <plerion/helpers.h>
#include <plerion/registry.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

struct lookup {
    pthread_t thread;
    plr_registry *registry;
    const char *text;
};

static void *look_up(void *context)
{
    const struct lookup *lookup = context;
    plr_topic_name name;
    plr_error error;
    if (plr_topic_name_parse(plr_bytes_of(lookup->text), &name, &error) != PLR_OK) {
        puts(error.reason);
        return NULL;
    }
    char full[PLR_NAME_MAX + 1];
    plr_topic_name_format(&name, full, sizeof full);
    plr_rule_match match = {.size = sizeof match};
    bool system = plr_registry_match(lookup->registry, &name, &match);
    printf("%s belongs to %s\n", full, system ? match.owner : "clients");
    return NULL;
}

int main(int argc, char **argv)
{
    plr_registry *registry = plr_registry_new();
    struct lookup *lookups = calloc((size_t)argc, sizeof *lookups);
    plr_rule rule = {
        .size = sizeof rule, .match = PLR_MATCH_PREFIX, .text = plr_bytes_of("__audit_")};
    if (!registry || !lookups || plr_registry_add(registry, "auditor", &rule, NULL) != PLR_OK)
        abort();

    for (int i = 1; i < argc; i++) {
        lookups[i] = (struct lookup){.registry = registry, .text = argv[i]};
        if (pthread_create(&lookups[i].thread, NULL, look_up, &lookups[i]))
            abort();
    }
    for (int i = 1; i < argc; i++)
        pthread_join(lookups[i].thread, NULL);
    free(lookups);
    plr_registry_free(registry);
    return 0;
}
