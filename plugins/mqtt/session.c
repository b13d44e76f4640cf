#include "session.h"

#include "feed.h"
#include "rescue.h"
#include "stored.h"

void session_write_name(plr_writer *out, plr_bytes space, plr_bytes role, plr_bytes client_id)
{
    plr_write_blob(out, space);
    plr_write_blob(out, role);
    plr_write_blob(out, client_id);
}

struct session *session_find(struct mqtt *mqtt, plr_bytes name)
{
    struct session *session;
    HASH_FIND(hh, mqtt->sessions, name.data, name.len, session);
    return session;
}

static plr_status enlist(struct session *session)
{
    struct mqtt *mqtt = session->mqtt;
    plr_reader in = plr_reader_of(session->name);
    session->space = plr_read_blob(&in);
    plr_read_blob(&in);
    session->client_id = plr_read_blob(&in);
    if (in.failed || !session->space.len)
        return plr_fail(mqtt->host->error, PLR_E_INVALID, "a session's name is malformed");

    HASH_ADD_KEYPTR(hh, mqtt->sessions, session->name.data, session->name.len, session);
    return HASH_ADDED(session) ? PLR_OK : plr_fail_memory(mqtt->host->error);
}

plr_status session_new(struct mqtt *mqtt, plr_bytes name, uint64_t token, struct session **made)
{
    struct session *session = malloc(sizeof *session + name.len);
    if (!session)
        return plr_fail_memory(mqtt->host->error);
    *session = (struct session){
        .mqtt = mqtt, .name = plr_bytes_at(session->text, name.len), .token = token};
    if (name.len)
        memcpy(session->text, name.data, name.len);

    plr_status status = enlist(session);
    if (status == PLR_OK)
        *made = session;
    else
        free(session);
    return status;
}

static void release(struct session *session)
{
    batch_drop(&session->batch);
    outbox_free(&session->outbox);
    will_drop(&session->will);
    free(session);
}

void sessions_free(struct mqtt *mqtt)
{
    HASH_RELEASE(mqtt->sessions, release);
}

void session_free(struct session *session)
{
    while (session->subscriptions)
        subscription_free(session->subscriptions);
    HASH_DELETE(hh, session->mqtt->sessions, session);
    release(session);
}

static void stop_timer(struct session *session)
{
    plr_host *host = session->mqtt->host;
    if (session->timer.id)
        host->tasks->stop_timer(host, session->timer);
    session->timer.id = 0;
}

plr_status session_attach(struct session *session, struct client *client)
{
    stop_timer(session);
    session->client = client;
    session->left_at = 0;
    client->session = session;

    struct subscription *subscription;
    DL_FOREACH (session->subscriptions, subscription)
        PLR_TRY(subscription_refresh(subscription));
    outbox_resume(session);
    return PLR_OK;
}

static void warn(const struct session *session, const char *what)
{
    plr_host *host = session->mqtt->host;
    host->log(host, PLR_LOG_WARNING, "cannot %s the session of client %.*s: %s", what,
              PLR_PRINT(session->client_id), host->error->reason);
}

void session_log_refusal(struct session *session, const char *what, plr_bytes name)
{
    enum { SHOWN_MAX = 200 };
    plr_host *host = session->mqtt->host;
    name.len = lesser(name.len, SHOWN_MAX);
    host->log(host, session->client->refused ? PLR_LOG_DEBUG : PLR_LOG_INFO,
              "client %.*s cannot %s to %.*s: %s", PLR_PRINT(session->client_id), what,
              PLR_PRINT(name), host->error->reason);
    session->client->refused = true;
}

static void store(struct session *session)
{
    if (stored_put_session(session) != PLR_OK)
        warn(session, "store");
}

static void part_from_client(struct session *session)
{
    while (session->feeds)
        feed_close(session->feeds);
    outbox_suspend(session);
    session->client->session = NULL;
    session->client = NULL;
}

void session_detach(struct session *session)
{
    const struct client *client = session->client;
    if (will_is_set(&session->will) &&
        (!client->accepted || will_check(client, &session->will) != PLR_OK))
        will_drop(&session->will);
    part_from_client(session);
    rescue_session(session);
    session_schedule(session);
}

static int64_t time_left(const struct session *session, uint32_t seconds)
{
    return session->left_at + seconds * INT64_C(1000) - now(session->mqtt);
}

static void start_timer(struct session *session, enum timer_kind kind, uint32_t seconds)
{
    plr_host *host = session->mqtt->host;
    int64_t delay = time_left(session, seconds);
    plr_timer_options options = {
        .size = sizeof options, .delay_ms = delay > 0 ? delay : 0, .tag = kind, .data = session};
    if (host->tasks->start_timer(host, &options, &session->timer) != PLR_OK)
        warn(session, "time");
}

void session_schedule(struct session *session)
{
    struct will *will = &session->will;
    bool changed = !session->left_at;
    if (changed)
        session->left_at = now(session->mqtt);
    if (!session->expiry || time_left(session, session->expiry) <= 0) {
        session_end(session);
        return;
    }

    if (will_is_set(will) && (!will->delay || time_left(session, will->delay) <= 0)) {
        will_publish(session);
        changed = true;
    }
    if (changed)
        store(session);

    if (will_is_set(will) && will->delay < session->expiry)
        start_timer(session, TIMER_WILL, will->delay);
    else if (session->expiry != SESSION_FOR_EVER)
        start_timer(session, TIMER_EXPIRY, session->expiry);
}

void session_on_timer(struct session *session, enum timer_kind kind)
{
    session->timer.id = 0;
    if (kind == TIMER_WILL)
        session->will.delay = 0;
    else
        session->expiry = 0;
    session_schedule(session);
}

void session_end(struct session *session)
{
    stop_timer(session);
    while (session->subscriptions)
        subscription_end(session->subscriptions);
    if (will_is_set(&session->will))
        will_publish(session);
    stored_delete_session(session);
    session_free(session);
}

void sessions_evict(struct mqtt *mqtt, plr_bytes ns)
{
    struct session *session, *next;
    HASH_ITER (hh, mqtt->sessions, session, next) {
        if (!plr_bytes_equal(space_namespace(session->space), ns))
            continue;
        if (session->client) {
            client_fail(session->client, REASON_ADMINISTRATIVE, "its namespace was deleted");
            part_from_client(session);
        }
        will_drop(&session->will);
        session_end(session);
    }
}
