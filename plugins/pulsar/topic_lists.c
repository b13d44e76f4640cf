/* Lists of a namespace's topics, for pattern subscriptions: asked for, or watched. */
#include "crc32c.h"
#include "handler.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdio.h>
#include <stdlib.h>

#define SCHEME_END "://"

enum {
    PATTERN_MAX = 1024,
    MATCH_STEPS_MAX = 10000, /* for one name */
    WATCHERS_MAX = 1000,     /* on one connection */
    WATCHED_LISTS_MAX = 4,   /* their names in all, in lists of the largest size */
    /* Changes are gathered for this long, so that a burst of them costs one listing. */
    UPDATE_DELAY_MS = 100,
    HASH_SIZE = 9,
};

/* Terminated names, in order. The array is in the arena. */
struct names {
    char **items;
    size_t count;
};

struct listing {
    struct handler *handler;
    PulsarTopics__Mode mode;
    pcre2_code *pattern; /* or NULL */
    pcre2_match_data *match;
    pcre2_match_context *limits;
    plr_writer *text;
    plr_status status;
};

static const char *without_scheme(const char *text)
{
    const char *end = strstr(text, SCHEME_END);
    return end ? end + strlen(SCHEME_END) : text;
}

static plr_status compile_pattern(struct listing *listing, const char *pattern)
{
    plr_error *error = listing->handler->host->error;
    int problem;
    PCRE2_SIZE at;
    if (strlen(pattern) > PATTERN_MAX)
        return plr_fail(error, PLR_E_LIMIT, "the pattern is longer than %d bytes", PATTERN_MAX);
    listing->pattern =
        pcre2_compile((PCRE2_SPTR)without_scheme(pattern), PCRE2_ZERO_TERMINATED,
                      PCRE2_UTF | PCRE2_ANCHORED | PCRE2_ENDANCHORED, &problem, &at, NULL);
    if (!listing->pattern) {
        PCRE2_UCHAR why[128];
        pcre2_get_error_message(problem, why, sizeof why);
        return plr_fail(error, PLR_E_INVALID, "the pattern is no regular expression: %s", why);
    }
    listing->match = pcre2_match_data_create(1, NULL);
    listing->limits = pcre2_match_context_create(NULL);
    if (!listing->match || !listing->limits)
        return plr_fail_memory(error);
    pcre2_set_match_limit(listing->limits, MATCH_STEPS_MAX);
    return PLR_OK;
}

/* A pattern sees a name without its scheme and its partition suffix. */
static bool matches(struct listing *listing, const plr_topic_info *topic)
{
    plr_host *host = listing->handler->host;
    plr_topic_name name;
    if (!listing->pattern)
        return true;
    listing->status = host->names->parse_topic(topic->name, &name, host->error);
    if (listing->status != PLR_OK)
        return false;
    size_t len = (size_t)(name.base.data + name.base.len - name.ns.tenant.data);
    int result = pcre2_match(listing->pattern, name.ns.tenant.data, len, 0, 0, listing->match,
                             listing->limits);
    if (result < PCRE2_ERROR_NOMATCH)
        listing->status = plr_fail(host->error, PLR_E_LIMIT, "the pattern is too costly to match");
    return result >= 0;
}

static bool list_topic(void *context, const plr_topic_info *topic)
{
    struct listing *listing = context;
    PulsarTopics__Mode domain =
        topic->persistent ? PULSAR_TOPICS__MODE__PERSISTENT : PULSAR_TOPICS__MODE__NON_PERSISTENT;
    if (!topic->partitions &&
        (listing->mode == PULSAR_TOPICS__MODE__ALL || listing->mode == domain) &&
        matches(listing, topic)) {
        plr_write_bytes(listing->text, topic->name);
        plr_write_u8(listing->text, '\0');
    }
    return listing->status == PLR_OK;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static plr_status sort_names(struct handler *handler, const plr_writer *text, struct names *names)
{
    size_t count = 0;
    for (size_t at = 0; at < text->len; at += strlen((char *)text->data + at) + 1)
        count++;
    *names = (struct names){pulsar_arena_alloc(&handler->arena, count * sizeof(char *)), 0};
    if (!names->items)
        return plr_fail_memory(handler->host->error);
    for (size_t at = 0; at < text->len; at += strlen((char *)text->data + at) + 1)
        names->items[names->count++] = (char *)text->data + at;
    qsort(names->items, names->count, sizeof *names->items, compare_names);
    return PLR_OK;
}

/* Puts the names in `text`, which `names` then points into. `pattern` may be NULL. */
static plr_status list_topics(struct client *client, plr_bytes ns, PulsarTopics__Mode mode,
                              const char *pattern, plr_writer *text, struct names *names)
{
    plr_host *host = client->handler->host;
    struct listing listing = {.handler = client->handler, .mode = mode, .text = text};
    plr_writer_reset(text);
    /* Checked first, or the answer would tell a stranger whether the namespace exists. */
    PLR_TRY(host->access->check_namespace(host, client->conn, PLR_ACTION_LOOK_UP, ns));

    plr_status status = pattern ? compile_pattern(&listing, pattern) : PLR_OK;
    if (status == PLR_OK)
        status = host->topics->each(host, client->conn, ns, 0, list_topic, &listing);
    pcre2_match_context_free(listing.limits);
    pcre2_match_data_free(listing.match);
    pcre2_code_free(listing.pattern);
    PLR_TRY(status);
    PLR_TRY(listing.status);
    if (text->failed)
        return plr_fail_memory(host->error);

    PLR_TRY(sort_names(client->handler, text, names));
    /* On the wire a name has a tag and up to two bytes of length, in place of its terminator. */
    if (text->len + 2 * names->count > client->max_message_size)
        return plr_fail(host->error, PLR_E_LIMIT, "the list of topics is past max_message_size");
    return PLR_OK;
}

/* Pulsar's: the CRC-32C of the names joined by commas, low byte first. */
static char *hash_names(struct names names, char hash[static HASH_SIZE])
{
    uint32_t crc = 0;
    for (size_t i = 0; i < names.count; i++)
        crc = crc32c(crc32c(crc, plr_bytes_of(i ? "," : "")), plr_bytes_of(names.items[i]));
    snprintf(hash, HASH_SIZE, "%08x", __builtin_bswap32(crc));
    return hash;
}

plr_status on_topics(struct client *client, const void *body)
{
    const PulsarTopics *request = body;
    const char *pattern = request->pattern && *request->pattern ? request->pattern : NULL;
    plr_bytes ns = pulsar_bytes(request->ns);
    plr_writer *text = &client->handler->payload;
    struct names names;
    plr_status status = list_topics(client, ns, request->mode, pattern, text, &names);
    if (pattern && (status == PLR_E_INVALID || status == PLR_E_LIMIT)) {
        pattern = NULL; /* the client can filter for itself */
        status = list_topics(client, ns, request->mode, NULL, text, &names);
    }
    if (status != PLR_OK)
        return client_refuse(client, request->request_id, code_of(status));

    char hash[HASH_SIZE];
    PulsarTopicsResponse response = PULSAR_TOPICS_RESPONSE__INIT;
    response.request_id = request->request_id;
    response.filtered = pattern != NULL;
    response.hash = hash_names(names, hash);
    response.changed = !request->hash || strcmp(request->hash, hash) != 0;
    response.topics = names.items;
    response.n_topics = response.changed ? names.count : 0;
    client_send(client, PULSAR_COMMAND__TOPICS_RESPONSE, &response.base);
    return PLR_OK;
}

struct watcher *watcher_new(struct client *client, uint64_t id)
{
    struct watcher *watcher = calloc(1, sizeof *watcher);
    if (!watcher)
        return NULL;
    watcher->id = id;
    HASH_ADD(hh, client->watchers, id, sizeof id, watcher);
    if (!watcher->hh.tbl) {
        free(watcher);
        return NULL;
    }
    client->handler->watcher_count++;
    return watcher;
}

void watcher_free(struct client *client, struct watcher *watcher)
{
    HASH_DEL(client->watchers, watcher);
    client->handler->watcher_count--;
    plr_writer_free(&watcher->topics);
    free(watcher->ns);
    free(watcher->pattern);
    free(watcher);
}

static void stop_watching(struct client *client, uint64_t id)
{
    struct watcher *watcher;
    HASH_FIND(hh, client->watchers, &id, sizeof id, watcher);
    if (watcher)
        watcher_free(client, watcher);
}

/* Puts in `text` what `watcher` should know of, unless its connection would hold too much. */
static plr_status list_watched(struct client *client, const struct watcher *watcher,
                               plr_writer *text, struct names *names)
{
    PLR_TRY(list_topics(client, plr_bytes_of(watcher->ns), PULSAR_TOPICS__MODE__PERSISTENT,
                        watcher->pattern, text, names));
    size_t total = text->len;
    for (const struct watcher *other = client->watchers; other; other = other->hh.next)
        total += other == watcher ? 0 : other->topics.len;
    if (total > (size_t)WATCHED_LISTS_MAX * client->max_message_size)
        return plr_fail(client->handler->host->error, PLR_E_LIMIT,
                        "the names that a connection watches are past %d times max_message_size",
                        WATCHED_LISTS_MAX);
    return PLR_OK;
}

static plr_status start_watching(struct client *client, const PulsarWatch *request,
                                 struct names *names)
{
    plr_error *error = client->handler->host->error;
    plr_bytes ns = pulsar_bytes(request->ns);
    PLR_TRY(check_name(client->handler->host, "a namespace's name", ns));
    if (HASH_COUNT(client->watchers) >= WATCHERS_MAX)
        return plr_fail(error, PLR_E_LIMIT, "a connection may watch %d patterns", WATCHERS_MAX);
    struct watcher *watcher = watcher_new(client, request->watcher_id);
    if (!watcher)
        return plr_fail_memory(error);
    watcher->ns = plr_bytes_copy(ns);
    watcher->pattern = strdup(request->pattern);
    if (!watcher->ns || !watcher->pattern)
        return plr_fail_memory(error);
    return list_watched(client, watcher, &watcher->topics, names);
}

plr_status on_watch(struct client *client, const void *body)
{
    const PulsarWatch *request = body;
    struct names names = {0};
    stop_watching(client, request->watcher_id);
    plr_status status = start_watching(client, request, &names);
    if (status != PLR_OK) {
        stop_watching(client, request->watcher_id);
        return client_refuse(client, request->request_id, code_of(status));
    }

    char hash[HASH_SIZE];
    PulsarWatchSuccess success = PULSAR_WATCH_SUCCESS__INIT;
    success.request_id = request->request_id;
    success.watcher_id = request->watcher_id;
    success.hash = hash_names(names, hash);
    success.topics = names.items;
    success.n_topics = names.count;
    client_send(client, PULSAR_COMMAND__WATCH_SUCCESS, &success.base);
    return PLR_OK;
}

plr_status on_watch_close(struct client *client, const void *body)
{
    const PulsarWatchClose *request = body;
    stop_watching(client, request->watcher_id);
    client_confirm(client, request->request_id);
    return PLR_OK;
}

/* Takes from both lists the names that they share. */
static void drop_common(struct names *a, struct names *b)
{
    size_t kept_a = 0, kept_b = 0;
    for (size_t i = 0, j = 0; i < a->count || j < b->count;) {
        int order = i == a->count ? 1 : j == b->count ? -1 : strcmp(a->items[i], b->items[j]);
        if (order < 0)
            a->items[kept_a++] = a->items[i++];
        else if (order > 0)
            b->items[kept_b++] = b->items[j++];
        else
            i++, j++;
    }
    a->count = kept_a;
    b->count = kept_b;
}

static plr_status update_watcher(struct client *client, struct watcher *watcher, plr_writer *text)
{
    struct names before, after;
    char hash[HASH_SIZE];
    PLR_TRY(sort_names(client->handler, &watcher->topics, &before));
    plr_status status = list_watched(client, watcher, text, &after);
    if (status == PLR_E_NOT_FOUND || status == PLR_E_DENIED)
        after = (struct names){0};
    else if (status != PLR_OK)
        return status;

    PulsarWatchUpdate update = PULSAR_WATCH_UPDATE__INIT;
    update.watcher_id = watcher->id;
    update.hash = hash_names(after, hash);
    drop_common(&before, &after);
    update.removed = before.items;
    update.n_removed = before.count;
    update.added = after.items;
    update.n_added = after.count;
    if (before.count || after.count)
        client_send(client, PULSAR_COMMAND__WATCH_UPDATE, &update.base);

    plr_writer_free(&watcher->topics);
    watcher->topics = *text;
    *text = (plr_writer){0};
    return PLR_OK;
}

void watchers_update(struct handler *handler)
{
    plr_host *host = handler->host;
    struct client *client;
    handler->watch_timer.id = 0;
    DL_FOREACH (handler->clients, client) {
        for (struct watcher *watcher = client->watchers; watcher; watcher = watcher->hh.next) {
            plr_writer text = {0};
            if (watcher->stale && update_watcher(client, watcher, &text) != PLR_OK)
                host->log(host, PLR_LOG_WARNING, "cannot update a watcher of %s: %s", watcher->ns,
                          host->error->reason);
            watcher->stale = false;
            plr_writer_free(&text);
            pulsar_arena_reset(&handler->arena);
        }
    }
}

void watchers_note_change(struct handler *handler, plr_bytes ns)
{
    plr_host *host = handler->host;
    struct client *client;
    bool any = false;
    if (!handler->watcher_count)
        return;
    DL_FOREACH (handler->clients, client)
        for (struct watcher *watcher = client->watchers; watcher; watcher = watcher->hh.next)
            if (plr_bytes_equal(plr_bytes_of(watcher->ns), ns))
                any = watcher->stale = true;
    if (any && !handler->watch_timer.id)
        host->tasks->start_timer(host, PLR_OPTIONS(plr_timer_options, .delay_ms = UPDATE_DELAY_MS),
                                 &handler->watch_timer);
}
