#include "outbox.h"

#include "feed.h"

enum { PARCEL_VERSION = 1 };

static const plr_field outbox_fields[] = {
    PLR_FIELD(1, struct outbox, next_serial),
    PLR_FIELD(2, struct outbox, last_id),
    PLR_FIELDS_END,
};

/* What a reload carries besides the stored form. */
static const plr_field parcel_fields[] = {
    PLR_FIELD(1, struct parcel, origin.consumer),
    PLR_FIELD(2, struct parcel, inherited),
    PLR_FIELD(3, struct parcel, sent),
    PLR_FIELDS_END,
};

void origin_settle(struct mqtt *mqtt, const struct origin *origin)
{
    plr_host *host = mqtt->host;
    if (!origin->consumer.id)
        return;
    plr_bytes keep = PLR_NULL_BYTES;
    if (origin->records > 1) {
        size_t len = (origin->records + (size_t)7) / 8;
        uint8_t *bits = plr_write_space(scratch(&mqtt->lookup), len);
        if (!bits)
            return;
        memset(bits, 0xff, len);
        bits[len - 1] >>= 8 * len - origin->records;
        bits[origin->record / 8] &= ~(1u << origin->record % 8);
        keep = plr_bytes_at(bits, len);
    }
    host->consumers->ack(host, origin->consumer, origin->entry, keep);
}

/* Ids are given out in turn, so each is its own best hash. */
struct parcel *outbox_find(const struct outbox *outbox, uint16_t id)
{
    struct parcel *parcel;
    HASH_FIND_BYHASHVALUE(hh, outbox->parcels, &id, sizeof id, id, parcel);
    return parcel;
}

uint16_t outbox_free_id(const struct outbox *outbox)
{
    uint16_t id = outbox->last_id;
    do
        id++;
    while (!id || outbox_find(outbox, id));
    return id;
}

struct parcel *outbox_add(struct outbox *outbox, uint16_t id, enum packet_type awaits,
                          const struct origin *origin, plr_bytes copy)
{
    struct parcel *parcel = malloc(sizeof *parcel + copy.len);
    if (!parcel)
        return NULL;
    *parcel = (struct parcel){.origin = *origin,
                              .serial = outbox->next_serial++,
                              .id = id,
                              .awaits = awaits,
                              .sent = true,
                              .copy_len = copy.len};
    if (copy.len)
        memcpy(parcel->copy, copy.data, copy.len);
    HASH_ADD_BYHASHVALUE(hh, outbox->parcels, id, sizeof id, id, parcel);
    if (!HASH_ADDED(parcel)) {
        free(parcel);
        return NULL;
    }
    outbox->last_id = id;
    outbox->in_flight++;
    outbox->copied_bytes += copy.len;
    return parcel;
}

void outbox_remove(struct outbox *outbox, struct parcel *parcel)
{
    if (outbox->unsent == parcel)
        outbox->unsent = parcel->hh.next;
    outbox->in_flight -= parcel->sent;
    outbox->copied_bytes -= parcel->copy_len;
    HASH_DELETE(hh, outbox->parcels, parcel);
    free(parcel);
}

void outbox_free(struct outbox *outbox)
{
    HASH_RELEASE(outbox->parcels, free);
}

struct parcel *outbox_take_unsent(struct outbox *outbox)
{
    struct parcel *parcel = outbox->unsent;
    outbox->unsent = parcel->hh.next;
    parcel->sent = true;
    outbox->in_flight++;
    return parcel;
}

bool outbox_has_inherited(const struct outbox *outbox, const struct origin *origin)
{
    for (const struct parcel *each = outbox->parcels; each && each->inherited; each = each->hh.next)
        if (each->origin.consumer.id == origin->consumer.id &&
            each->origin.entry == origin->entry && each->origin.record == origin->record)
            return true;
    return false;
}

static void inherit(struct outbox *outbox, struct parcel *parcel)
{
    outbox->in_flight -= parcel->sent;
    parcel->sent = false;
    parcel->inherited = true;
}

void outbox_suspend(struct session *session)
{
    struct outbox *outbox = &session->outbox;
    struct parcel *parcel, *next;
    HASH_ITER (hh, outbox->parcels, parcel, next) {
        if (parcel->copy_len || parcel->awaits == PUBCOMP)
            inherit(outbox, parcel);
        else
            outbox_remove(outbox, parcel);
    }
    outbox->unsent = NULL;
}

void outbox_resume(struct session *session)
{
    struct outbox *outbox = &session->outbox;
    outbox->unsent = outbox->parcels;
    for (struct parcel *parcel = outbox->parcels; parcel; parcel = parcel->hh.next) {
        const struct feed *feed = feed_find(session, parcel->origin.topic);
        parcel->origin.consumer = feed ? feed->consumer : (plr_consumer){0};
        if (parcel->awaits == PUBCOMP)
            origin_settle(session->mqtt, &parcel->origin);
    }
}

void parcel_write(plr_writer *out, const struct parcel *parcel)
{
    plr_write_u8(out, PARCEL_VERSION);
    plr_write_varint(out, parcel->serial);
    plr_write_u16(out, parcel->id);
    plr_write_u8(out, parcel->awaits);
    plr_write_varint(out, parcel->origin.topic.id);
    plr_write_varint(out, parcel->origin.entry);
    plr_write_u32(out, parcel->origin.record);
    plr_write_u32(out, parcel->origin.records);
    if (parcel->awaits != PUBCOMP)
        plr_write_bytes(out, plr_bytes_at(parcel->copy, parcel->copy_len));
}

plr_status parcel_read(struct session *session, plr_bytes stored, struct parcel **read)
{
    plr_error *error = session->mqtt->host->error;
    struct outbox *outbox = &session->outbox;
    plr_reader in = plr_reader_of(stored);
    uint8_t version = plr_read_u8(&in);
    uint64_t serial = plr_read_varint(&in);
    uint16_t id = plr_read_u16(&in);
    uint8_t awaits = plr_read_u8(&in);
    struct origin origin = {.topic.id = plr_read_varint(&in)};
    origin.entry = plr_read_varint(&in);
    origin.record = plr_read_u32(&in);
    origin.records = plr_read_u32(&in);
    if (in.failed || version != PARCEL_VERSION || !id ||
        (awaits != PUBACK && awaits != PUBREC && awaits != PUBCOMP) ||
        (origin.record && origin.record >= origin.records))
        return plr_fail(error, PLR_E_DAMAGED, "a message in flight is unreadable");

    /* An id is reused only once it is free, so an earlier holder is one whose delete failed. */
    struct parcel *finished = outbox_find(outbox, id);
    if (finished)
        outbox_remove(outbox, finished);

    outbox->next_serial = serial;
    *read = outbox_add(outbox, id, awaits, &origin, in.rest);
    if (!*read)
        return plr_fail_memory(error);
    inherit(outbox, *read);
    return PLR_OK;
}

void outbox_save(plr_writer *out, const struct outbox *outbox)
{
    plr_write_u32(out, HASH_COUNT(outbox->parcels));
    for (const struct parcel *parcel = outbox->parcels; parcel; parcel = parcel->hh.next) {
        size_t at = out->len;
        plr_write_u32(out, 0);
        parcel_write(out, parcel);
        plr_patch_number(out, at, sizeof(uint32_t), out->len - at - sizeof(uint32_t));
        plr_struct_save(out, parcel_fields, parcel);
    }
    plr_struct_save(out, outbox_fields, outbox);
}

plr_status outbox_restore(plr_reader *in, struct session *session)
{
    plr_error *error = session->mqtt->host->error;
    struct outbox *outbox = &session->outbox;
    for (uint32_t count = plr_read_u32(in); count; count--) {
        struct parcel *parcel;
        PLR_TRY(parcel_read(session, plr_read_bytes(in, plr_read_u32(in)), &parcel));
        PLR_TRY(plr_struct_restore(in, parcel_fields, parcel, error));
        outbox->in_flight += parcel->sent;
        if (session->client && !parcel->sent && !outbox->unsent)
            outbox->unsent = parcel;
    }
    return plr_struct_restore(in, outbox_fields, outbox, error);
}
