#include "broker/agenda.h"

#include "broker/topic.h"

enum { TICK_MS = 25 };

struct news {
    struct chore chore;
    struct broker *broker;
    plr_change change;
    bool system;
    uint64_t watchers;
    char name[];
};

void chore_add(struct chore **list, struct chore *chore)
{
    if (chore->list == list)
        return;
    chore_remove(chore);
    DL_APPEND(*list, chore);
    chore->list = list;
}

void chore_remove(struct chore *chore)
{
    if (chore->list)
        DL_DELETE(*chore->list, chore);
    chore->list = NULL;
}

bool chore_run_first(struct chore **list)
{
    struct chore *chore = *list;
    if (!chore)
        return false;
    chore_remove(chore);
    chore->run(chore);
    return true;
}

void agenda_add(struct broker *broker, struct chore *chore)
{
    chore_add(&broker->agenda->now, chore);
}

void agenda_add_next_turn(struct broker *broker, struct chore *chore)
{
    if (chore->list != &broker->agenda->now)
        chore_add(&broker->agenda->next_turn, chore);
}

void agenda_add_at_tick(struct broker *broker, struct chore *chore)
{
    if (!chore->list)
        chore_add(&broker->agenda->at_tick, chore);
}

void agenda_add_stalled(struct broker *broker, struct chore *chore)
{
    if (!chore->list)
        chore_add(&broker->agenda->stalled, chore);
}

void agenda_retry_stalled(struct broker *broker)
{
    while (broker->agenda->stalled)
        agenda_add(broker, broker->agenda->stalled);
}

void agenda_begin_turn(struct broker *broker, int64_t steady)
{
    struct agenda *agenda = broker->agenda;
    while (agenda->next_turn)
        agenda_add(broker, agenda->next_turn);
    if (steady < agenda->next_tick)
        return;
    agenda->next_tick = steady + TICK_MS;
    while (agenda->at_tick)
        agenda_add(broker, agenda->at_tick);
}

void agenda_run(struct broker *broker)
{
    while (chore_run_first(&broker->agenda->news) || chore_run_first(&broker->agenda->now))
        continue;
}

int64_t agenda_next_due(const struct broker *broker)
{
    const struct agenda *agenda = broker->agenda;
    if (agenda->news || agenda->now || agenda->next_turn)
        return 0;
    return agenda->at_tick ? agenda->next_tick : INT64_MAX;
}

static void tell(struct chore *chore)
{
    struct news *news = CONTAINER_OF(chore, struct news, chore);
    const struct broker_hooks *hooks = &news->broker->hooks;
    if (hooks->changed)
        hooks->changed(hooks->context, &news->change, news->system, news->watchers);
    free(news);
}

static struct news *add_news(struct broker *broker, plr_change_kind kind, const char *name)
{
    size_t len = strlen(name);
    struct news *news = calloc(1, sizeof *news + len + 1);
    if (!news) {
        log_line(broker->logger, PLR_LOG_ERROR, "broker",
                 "out of memory: plugins were not told of a change to %s", name);
        return NULL;
    }
    memcpy(news->name, name, len + 1);
    news->broker = broker;
    news->change = (plr_change){
        .size = sizeof news->change, .kind = kind, .name = plr_bytes_at(news->name, len)};
    news->chore.run = tell;
    chore_add(&broker->agenda->news, &news->chore);
    return news;
}

void agenda_announce(struct broker *broker, plr_change_kind kind, const char *name)
{
    add_news(broker, kind, name);
}

static void announce_topic(struct topic *topic, plr_change_kind kind, bool system)
{
    struct news *news = add_news(topic_broker(topic), kind, topic->name);
    if (!news)
        return;
    news->change.topic.id = topic->id;
    news->system = system;
    if (kind == PLR_TOPIC_GREW) {
        news->watchers = topic->watchers;
        topic->watchers = 0;
    }
}

void agenda_announce_topic(struct topic *topic, plr_change_kind kind)
{
    announce_topic(topic, kind, topic->rule != NULL);
}

void agenda_announce_handover(struct topic *topic)
{
    announce_topic(topic, PLR_TOPIC_CHANGED, false);
}
