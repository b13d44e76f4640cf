#include "broker/feed.h"

#include "broker/inbox.h"
#include "broker/recent.h"

enum { SMALL_PAGE_ENTRIES = 64, SMALL_PAGE_BYTES = 32 * 1024 };

static bool is_over_budget(const struct topic *topic)
{
    const struct broker *broker = topic_broker(topic);
    return broker->inbox->fetched_bytes > (size_t)broker->limits.cache_bytes;
}

void feed_free(struct feed *feed)
{
    fetch_free(feed->page);
    *feed = (struct feed){0};
}

void feed_rest(struct feed *feed, uint64_t next)
{
    const struct fetch *page = feed->page;
    if (page && page->finished && (page->end.entry <= next || is_over_budget(page->topic)))
        feed_free(feed);
}

static void on_page(void *user)
{
    struct feed *feed = user;
    agenda_add(topic_broker(feed->page->topic), feed->chore);
}

static struct feed_step find_in_page(struct feed *feed, uint64_t entry)
{
    const struct fetch *page = feed->page;
    while (feed->at && page->entries[feed->at - 1]->entry.id >= entry)
        feed->at--;
    while (feed->at < page->count && page->entries[feed->at]->entry.id < entry)
        feed->at++;
    if (feed->at == page->count)
        return (struct feed_step){.gap_end = page->end.entry};
    const plr_stored_entry *stored = page->entries[feed->at];
    return stored->entry.id == entry ? (struct feed_step){.stored = stored}
                                     : (struct feed_step){.gap_end = stored->entry.id};
}

plr_status feed_get(struct feed *feed, struct topic *topic, uint64_t entry, struct chore *chore,
                    struct feed_step *step, plr_error *error)
{
    *step = (struct feed_step){0};
    if (entry < topic->first.entry) {
        step->gap_end = topic->first.entry;
        return PLR_OK;
    }
    step->stored = recent_get(topic, entry);
    const struct fetch *page = feed->page;
    if (step->stored || (page && !page->finished))
        return PLR_OK;

    if (page && page->request.outcome.status != PLR_OK) {
        *error = page->request.outcome;
        feed_free(feed);
        return error->status;
    }
    if (page && page->request.from <= entry && entry < page->end.entry) {
        *step = find_in_page(feed, entry);
        return PLR_OK;
    }

    feed_free(feed);
    feed->chore = chore;
    struct fetch_query small = {PLR_STORE_BY_ENTRY, entry, SMALL_PAGE_ENTRIES, SMALL_PAGE_BYTES};
    feed->page = is_over_budget(topic) ? fetch_start(topic, small, on_page, feed)
                                       : fetch_page(topic, entry, on_page, feed);
    return feed->page ? PLR_OK : plr_fail_memory(error);
}
