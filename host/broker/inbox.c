#include "broker/inbox.h"

void inbox_init(struct inbox *inbox)
{
    *inbox = (struct inbox){.lock = PTHREAD_MUTEX_INITIALIZER, .filled = PTHREAD_COND_INITIALIZER};
}

void inbox_destroy(struct inbox *inbox)
{
    pthread_cond_destroy(&inbox->filled);
    pthread_mutex_destroy(&inbox->lock);
}

void inbox_set_wake(struct inbox *inbox, void (*wake)(void *context), void *context)
{
    pthread_mutex_lock(&inbox->lock);
    inbox->wake = wake;
    inbox->wake_context = context;
    pthread_mutex_unlock(&inbox->lock);
}

void inbox_post(struct inbox *inbox, struct chore *chore)
{
    /* Waking under the lock keeps the broker from closing between the two. */
    pthread_mutex_lock(&inbox->lock);
    DL_APPEND(inbox->finished, chore);
    pthread_cond_signal(&inbox->filled);
    if (inbox->wake)
        inbox->wake(inbox->wake_context);
    pthread_mutex_unlock(&inbox->lock);
}

void inbox_drain(struct inbox *inbox, bool wait)
{
    if (!inbox->expected)
        return;

    pthread_mutex_lock(&inbox->lock);
    while (wait && !inbox->finished)
        pthread_cond_wait(&inbox->filled, &inbox->lock);
    struct chore *finished = inbox->finished;
    inbox->finished = NULL;
    pthread_mutex_unlock(&inbox->lock);

    while (finished) {
        struct chore *chore = finished;
        finished = chore->next;
        inbox->expected--;
        chore->run(chore);
    }
}
