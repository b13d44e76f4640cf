/* Routes about the host as a whole, and lookups. */
#include "router.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"

static plr_status show_metrics(struct call *call)
{
    json_t *text;
    PLR_TRY(call_ask(call, "metrics", &text, NULL));
    return call_reply_text(call, "text/plain; version=0.0.4; charset=utf-8",
                           plr_bytes_of(json_string_value(text)));
}

/* Healthy means that the store is taking writes. */
static plr_status check_health(struct call *call)
{
    PLR_TRY(call_ask(call, "sync", NULL, NULL));
    return call_reply_text(call, PLAIN_TEXT, plr_bytes_of("ok"));
}

static plr_status show_version(struct call *call)
{
    return call_reply_text(call, PLAIN_TEXT, plr_bytes_of(call->host->version));
}

static plr_status show_as_it_is(struct call *call)
{
    json_t *result;
    PLR_TRY(call_ask(call, call->route->detail, &result, NULL));
    return call_reply(call, json_incref(result));
}

static plr_status look_up(struct call *call)
{
    plr_conn_info conn = {.size = sizeof conn};
    PLR_TRY(call->host->conns->info(call->host, call->conn, &conn));
    json_t *found;
    PLR_TRY(call_ask(call, "pulsar.lookup", &found, "{ss ss*}", "local_address", conn.local_address,
                     "listener", call_query(call, "listenerName")));

    /* The C++ client wants both broker URLs to be there, even if one is empty. */
    const char *url = text_at(found, "url"), *tls_url = text_at(found, "tls_url");
    return call_reply(call, json_pack("{ss ss ss+}", "brokerUrl", url ? url : "", "brokerUrlTls",
                                      tls_url ? tls_url : "", conn.tls ? "httpUrlTls" : "httpUrl",
                                      conn.tls ? "https://" : "http://", conn.local_address));
}

const struct route host_routes[] = {
    {"GET", AT_ROOT, "/metrics", .handle = show_metrics},
    {"GET", AT_ROOT, "/admin/v2/plugins", show_as_it_is, .detail = "plugin.list"},
    {"GET", AT_ROOT, "/admin/v2/system-topics", show_as_it_is, .detail = "system-topic.list"},
    {"GET", AT_BROKERS, "/health", .handle = check_health},
    {"GET", AT_BROKERS, "/ready", .handle = check_health},
    {"GET", AT_BROKERS, "/version", .handle = show_version},
    {"GET", AT_LOOKUP, "", .handle = look_up},
    {0},
};
