/* libFuzzer cannot follow code that is loaded and unloaded. So the plugin under test is linked with
 * the target, and the host loads a relay that hands out its descriptor. */
#ifndef TESTS_FUZZ_RELAY_H
#define TESTS_FUZZ_RELAY_H

#include <plerion/plugin.h>

PLR_EXPORT const plr_plugin *relayed_plugin(void);

#endif
