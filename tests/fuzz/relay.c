#include "relay.h"

const plr_plugin *plr_plugin_entry(void)
{
    return relayed_plugin();
}
