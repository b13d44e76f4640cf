/* The life of one loaded build, from its copy to dlclose. */
#ifndef LOADER_GENERATION_H
#define LOADER_GENERATION_H

#include "loader/core.h"

/* With no code and no plugin yet. NULL if out of memory. */
struct generation *generation_new(struct loader *loader);

/* Each runs the callback of its name, in its phase. */
plr_status generation_init(struct generation *generation, plr_error *error);
plr_status generation_save(struct generation *generation, plr_writer *saved, plr_error *error);
plr_status generation_restore(struct generation *generation, uint32_t version, plr_bytes saved,
                              plr_error *error);
void generation_start(struct generation *generation, bool restored);

/* Runs `stop`, and then closes all of the plugin's handles but its listeners. */
void generation_stop(struct generation *generation);

/* Runs `destroy`, and drops all that the generation declared. It is unmapped and freed now, or by
 * the end of its last job. */
void generation_close(struct generation *generation);
void generation_end_job(struct generation *generation);

#endif
