#include <plerion/parse.h>

#include "names/part.h"

#include <plerion/helpers.h>

#define LITERAL(text) plr_bytes_at(text, sizeof(text) - 1)
#define PERSISTENT LITERAL("persistent://")
#define NON_PERSISTENT LITERAL("non-persistent://")

/* What is wrong, as the two halves of a sentence. A NULL `problem` means nothing is. */
struct fault {
    const char *subject, *problem;
};

/* `lower` is in lower case. Only ASCII letters fold, whatever the locale. */
static bool starts_with_any_case(plr_bytes text, plr_bytes lower)
{
    if (text.len < lower.len)
        return false;
    for (size_t i = 0; i < lower.len; i++) {
        uint8_t c = text.data[i];
        if ((c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c) != lower.data[i])
            return false;
    }
    return true;
}

static bool take_domain(plr_bytes *text, plr_bytes domain)
{
    if (!plr_bytes_start_with(*text, domain) && !starts_with_any_case(*text, domain))
        return false;
    *text = plr_bytes_at(text->data + domain.len, text->len - domain.len);
    return true;
}

/* Cuts at slashes into at most `most` parts, the last of which takes the rest. */
static size_t split(plr_bytes text, plr_bytes *parts, size_t most)
{
    size_t count = 0;
    for (const uint8_t *slash;
         count + 1 < most && text.len && (slash = memchr(text.data, '/', text.len));) {
        size_t len = (size_t)(slash - text.data);
        parts[count++] = plr_bytes_at(text.data, len);
        text = plr_bytes_at(slash + 1, text.len - len - 1);
    }
    parts[count++] = text;
    return count;
}

/* `count` is 2, or 3 with a cluster. */
static struct fault read_namespace(const plr_bytes *parts, size_t count, plr_namespace_name *name)
{
    bool old_style = count == 3;
    name->tenant = parts[0];
    name->cluster = old_style ? parts[1] : LITERAL("");
    name->local = parts[count - 1];
    size_t len = name->tenant.len + (old_style ? 1 + name->cluster.len : 0) + 1 + name->local.len;
    name->text = plr_bytes_at(name->tenant.data, len);
    name->global = !old_style || (name->cluster.len == LITERAL("global").len &&
                                  starts_with_any_case(name->cluster, LITERAL("global")));

    const char *problem = name_part_fault(name->tenant);
    if (problem)
        return (struct fault){"the tenant", problem};
    problem = old_style ? name_part_fault(name->cluster) : NULL;
    if (problem)
        return (struct fault){"the cluster", problem};
    return (struct fault){"the namespace", name_part_fault(name->local)};
}

static const char *read_local(plr_bytes local, plr_topic_name *name)
{
    if (!local.len)
        return "is empty";
    const char *problem = name_text_fault(local);
    if (problem)
        return problem;

    name->local = local;
    name->partition = name_split_partition(local, &name->base);
    if (!name->base.len)
        return "has nothing before its partition suffix";
    return name_text_is_blank(name->base) ? "is only white space" : NULL;
}

/* `count` is 1, 3, or 4 with a cluster. */
static struct fault read_topic(const plr_bytes *parts, size_t count, plr_topic_name *name)
{
    if (count == 1) {
        name->ns = (plr_namespace_name){
            .text = LITERAL("public/default"),
            .tenant = LITERAL("public"),
            .cluster = LITERAL(""),
            .local = LITERAL("default"),
            .global = true,
        };
    } else {
        struct fault fault = read_namespace(parts, count - 1, &name->ns);
        if (fault.problem)
            return fault;
    }
    return (struct fault){"the local name", read_local(parts[count - 1], name)};
}

static plr_status refuse(plr_error *error, const char *kind, plr_bytes text, struct fault fault,
                         const char *expected)
{
    return plr_fail(error, PLR_E_INVALID, "%s is not a %s name: %s %s; expected %s",
                    name_quote(text).text, kind, fault.subject, fault.problem, expected);
}

static plr_status parse_full(plr_bytes text, plr_bytes path, plr_topic_name *name, plr_error *error)
{
    plr_bytes parts[4];
    size_t count = split(path, parts, 4);
    struct fault fault =
        count < 3 ? (struct fault){"it", "has too few parts"} : read_topic(parts, count, name);
    if (!fault.problem)
        return PLR_OK;
    return refuse(error, "topic", text, fault,
                  count < 4 ? "DOMAIN://TENANT/NAMESPACE/TOPIC"
                            : "DOMAIN://TENANT/NAMESPACE/TOPIC with no slash in TOPIC: a further "
                              "slash means the old style, DOMAIN://TENANT/CLUSTER/NAMESPACE/TOPIC");
}

static plr_status parse_short(plr_bytes text, plr_topic_name *name, plr_error *error)
{
    plr_bytes parts[4];
    size_t count = split(text, parts, 4);
    struct fault fault = {"it", count == 2 ? "has two parts" : "has more than three parts"};
    if (count == 1 || count == 3)
        fault = read_topic(parts, count, name);
    if (!fault.problem)
        return PLR_OK;

    /* Text with "://" has an empty part, so it always gets here. */
    if (text.len && memmem(text.data, text.len, "://", 3))
        fault = (struct fault){"the domain", "is neither persistent nor non-persistent"};
    return refuse(error, "topic", text, fault,
                  "TOPIC, TENANT/NAMESPACE/TOPIC or persistent://TENANT/NAMESPACE/TOPIC");
}

plr_status plr_topic_name_parse(plr_bytes text, plr_topic_name *name, plr_error *error)
{
    plr_bytes path = text;
    name->persistent = !take_domain(&path, NON_PERSISTENT);
    if (!name->persistent || take_domain(&path, PERSISTENT))
        return parse_full(text, path, name, error);
    return parse_short(text, name, error);
}

plr_status plr_namespace_name_parse(plr_bytes text, plr_namespace_name *name, plr_error *error)
{
    plr_bytes parts[4];
    size_t count = split(text, parts, 4);
    struct fault fault = {"it", count == 1 ? "has no slash" : "has more than three parts"};
    if (count == 2 || count == 3)
        fault = read_namespace(parts, count, name);
    return fault.problem ? refuse(error, "namespace", text, fault, "TENANT/NAMESPACE") : PLR_OK;
}

/* Adds what fits of `piece` after the first `len` bytes, and returns the length wanted so far. */
static size_t append(char *out, size_t capacity, size_t len, plr_bytes piece)
{
    if (len < capacity) {
        size_t fits = piece.len < capacity - len ? piece.len : capacity - len - 1;
        if (fits)
            memcpy(out + len, piece.data, fits);
        out[len + fits] = '\0';
    }
    return len + piece.len;
}

size_t plr_topic_name_format(const plr_topic_name *name, char *out, size_t capacity)
{
    size_t len = append(out, capacity, 0, name->persistent ? PERSISTENT : NON_PERSISTENT);
    len = append(out, capacity, len, name->ns.text);
    len = append(out, capacity, len, LITERAL("/"));
    return append(out, capacity, len, name->local);
}

plr_status plr_topic_name_join(plr_bytes ns, plr_bytes local, bool persistent,
                               char out[PLR_NAME_MAX + 1], plr_error *error)
{
    plr_topic_name name = {.persistent = persistent};
    PLR_TRY(plr_namespace_name_parse(ns, &name.ns, error));
    const char *problem = read_local(local, &name);
    if (!problem && !name.ns.cluster.len && memchr(local.data, '/', local.len))
        problem = "has a slash";
    if (problem)
        return plr_fail(error, PLR_E_INVALID, "the local name %s %s", name_quote(local).text,
                        problem);
    if (plr_topic_name_format(&name, out, PLR_NAME_MAX + 1) > PLR_NAME_MAX)
        return plr_fail(error, PLR_E_LIMIT, "a topic's full name may have %d bytes", PLR_NAME_MAX);
    return PLR_OK;
}
