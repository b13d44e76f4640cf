/* The loader's own state: a loader has plugins, and a plugin has generations. */
#ifndef LOADER_CORE_H
#define LOADER_CORE_H

#include "loader/activity.h"
#include "loader/descriptor.h"
#include "loader/image.h"
#include "loader/loader.h"
#include "net/timer.h"

/* Each plugin is one bit among a topic's watchers. */
enum { PLUGINS_MAX = 64 };

/* Bits, so that a service can name all those in which it is legal. */
enum phase {
    PHASE_INIT = 1u << 0,
    PHASE_ACTIVE = 1u << 1,
    PHASE_QUIET = 1u << 2, /* save, restore, verify and on_metrics */
    PHASE_OVER = 1u << 3,  /* destroy */
    PHASE_ANY = PHASE_INIT | PHASE_ACTIVE | PHASE_QUIET,
};

enum tally { TALLY_OTHER, TALLY_CONNECTIONS, TALLY_PRODUCERS, TALLY_CONSUMERS, TALLY_COUNT };

/* One loaded build. */
struct generation {
    plr_host host;
    enum phase phase;
    unsigned side; /* which of each handle's two data slots is this generation's */
    struct loader *loader;
    struct plugin *plugin; /* not to be used once PHASE_OVER has ended: its place may be reused */
    void *state;
    struct descriptor code;
    struct image image;
    bool initialised, started; /* whether `destroy`, and `stop`, are owed */
    size_t jobs;               /* they keep the code mapped, and this struct allocated */

    /* What `init` read and declared. */
    struct settings *settings;
    struct binding *bindings;
    struct operation *operations;
    uint32_t *formats;
    size_t format_count;
    struct rule_stage *rules; /* until the commit */

    plr_error error;
};

/* What lasts from a load to an unload. */
struct plugin {
    struct plugin *prev, *next; /* among those that are loaded */
    struct loader *loader;
    struct generation *active; /* NULL until the first commit */
    struct actor actor;
    struct handle *handles; /* those that belong to no connection */
    size_t tallies[TALLY_COUNT];
    /* Changes whenever the plugin starts afresh, so that earlier results are dropped. */
    uint64_t life;

    char *file;
    struct file_mark loaded; /* the file as the active generation copied it */
    struct file_mark tried;  /* ...as the latest order found it */
    struct file_mark seen;   /* ...as the watch last saw it */
    json_t *assignments;     /* the latest NAME.KEY=VALUE under each NAME.KEY */
    json_t *last_reload;
    uint64_t generations, refusals, resident, accepted, bytes_in, bytes_out;
    int64_t last_pause_us;
    char name[PLR_OWNER_MAX + 1]; /* empty while this place is free */
};

struct loader {
    struct broker *broker;
    struct net *net;
    const struct clock *clock;
    const struct logger *logger;
    struct settings *settings;
    struct loader_admin admin;

    char *plugin_dir, *trial_program;
    struct copy_folder copies;
    int64_t trial_ms;
    char *authenticator, *anonymous_role; /* or NULL */
    bool allow_anonymous;
    bool stopped;

    struct activity activity;
    struct slot *slots; /* see handle.h */
    size_t slot_count, slot_capacity, first_free_slot;

    struct order *orders; /* the first is under way */
    char subject[256];    /* what it is about: a plugin's name, or a file */
    struct call *calls, *answered_calls;
    size_t open_calls;
    struct timer watch;
    uint64_t lives;
    struct plugin *loaded; /* a list, in the order of loading */
    struct plugin plugins[PLUGINS_MAX];
};

static inline struct generation *generation_of(plr_host *host)
{
    return CONTAINER_OF(host, struct generation, host);
}

static inline struct broker *broker_of(plr_host *host)
{
    return generation_of(host)->loader->broker;
}

static inline struct plugin *plugin_of(plr_host *host)
{
    return generation_of(host)->plugin;
}

static inline unsigned plugin_index(const struct plugin *plugin)
{
    return (unsigned)(plugin - plugin->loader->plugins);
}

/* Among those that are loaded; NULL if there is none. */
struct plugin *plugin_find(const struct loader *loader, const char *name);

/* Its item of loader_list; NULL if out of memory. */
json_t *plugin_to_json(const struct plugin *plugin);

#endif
