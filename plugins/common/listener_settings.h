/* Settings that several handlers give each listener. Put the default in `*value`. [init] */
#ifndef COMMON_LISTENER_SETTINGS_H
#define COMMON_LISTENER_SETTINGS_H

#include <plerion/helpers.h>
#include <plerion/plugin.h>

/* Where clients are told to connect. */
static inline plr_status read_advertised_address(plr_host *host, const char *group,
                                                 const char **value)
{
    plr_address address;
    PLR_TRY(host->settings->text(host, group, "advertised_address", value));
    if (*value && (plr_address_parse(*value, &address, NULL) != PLR_OK || !address.port))
        return host->settings->refuse(host, group, "advertised_address", "expected HOST:PORT");
    return PLR_OK;
}

/* Where clients' own topic names lead. */
static inline plr_status read_namespace(plr_host *host, const char *group, const char **value)
{
    plr_namespace_name name;
    plr_error why;
    PLR_TRY(host->settings->text(host, group, "namespace", value));
    if (host->names->parse_namespace(plr_bytes_of(*value), &name, &why) != PLR_OK)
        return host->settings->refuse(host, group, "namespace", why.reason);
    return PLR_OK;
}

#endif
