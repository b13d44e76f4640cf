#include "broker/cursor.h"

#include <stdlib.h>

enum { FIRST_CAPACITY = 4 };

static uint64_t acked_in(const struct cursor_span *span)
{
    return span->wanted ? 0 : span->end - span->first;
}

/* The index of the first span that ends after `entry`. */
static size_t find(const struct cursor *cursor, uint64_t entry)
{
    size_t low = 0, high = cursor->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (cursor->spans[middle].end <= entry)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct cursor_span *span_at(const struct cursor *cursor, uint64_t entry)
{
    size_t at = find(cursor, entry);
    return at < cursor->count && cursor->spans[at].first <= entry ? &cursor->spans[at] : NULL;
}

static bool make_room(struct cursor *cursor)
{
    if (cursor->count < cursor->capacity)
        return true;
    size_t capacity = cursor->count ? cursor->count * 2 : FIRST_CAPACITY;
    struct cursor_span *spans = malloc(capacity * sizeof *spans);
    if (!spans)
        return false;
    if (cursor->spans) {
        memcpy(spans, cursor->spans, cursor->count * sizeof *spans);
        free(cursor->spans - cursor->dropped);
    }
    cursor->spans = spans;
    cursor->capacity = capacity;
    cursor->dropped = 0;
    return true;
}

static void forget(struct cursor *cursor, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++) {
        cursor->acked_above -= acked_in(&cursor->spans[i]);
        cursor->wanted_bytes -= cursor->spans[i].wanted_len;
        free(cursor->spans[i].wanted);
    }
}

/* Puts `span` in place of those from `first` up to `end`. */
static bool splice(struct cursor *cursor, size_t first, size_t end, struct cursor_span span)
{
    if (first == end && !make_room(cursor))
        return false;
    forget(cursor, first, end);
    if (end != first + 1)
        memmove(&cursor->spans[first + 1], &cursor->spans[end],
                (cursor->count - end) * sizeof span);
    cursor->count = cursor->count + 1 - (end - first);
    cursor->spans[first] = span;
    cursor->acked_above += acked_in(&span);
    cursor->wanted_bytes += span.wanted_len;
    return true;
}

void cursor_reset(struct cursor *cursor, uint64_t floor)
{
    forget(cursor, 0, cursor->count);
    if (cursor->spans)
        free(cursor->spans - cursor->dropped);
    *cursor = (struct cursor){.floor = floor};
}

void cursor_ack_before(struct cursor *cursor, uint64_t entry)
{
    if (entry <= cursor->floor)
        return;
    cursor->floor = entry;
    if (!cursor->count)
        return;

    size_t passed = find(cursor, entry);
    const struct cursor_span *next = &cursor->spans[passed];
    if (passed < cursor->count && !next->wanted && next->first <= entry) {
        cursor->floor = next->end;
        passed++;
    }
    if (passed == cursor->count) {
        cursor_reset(cursor, cursor->floor);
        return;
    }
    forget(cursor, 0, passed);
    cursor->spans += passed;
    cursor->dropped += passed;
    cursor->count -= passed;
    cursor->capacity -= passed;
}

bool cursor_ack_range(struct cursor *cursor, uint64_t first, uint64_t end)
{
    if (first >= end)
        return true;
    if (first <= cursor->floor) {
        cursor_ack_before(cursor, end);
        return true;
    }

    /* Whole spans that touch the range merge with it; partial ones only if they are inside. */
    const struct cursor_span *spans = cursor->spans;
    size_t low = find(cursor, first - 1);
    if (low < cursor->count && spans[low].wanted && spans[low].end == first)
        low++;
    size_t high = low;
    while (high < cursor->count &&
           (spans[high].first < end || (spans[high].first == end && !spans[high].wanted)))
        high++;

    struct cursor_span merged = {.first = first, .end = end};
    if (low < high && spans[low].first < first)
        merged.first = spans[low].first;
    if (low < high && spans[high - 1].end > end)
        merged.end = spans[high - 1].end;
    return splice(cursor, low, high, merged);
}

uint32_t record_set_count(plr_bytes set, uint32_t records)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < records && i / 8 < set.len; i++)
        count += record_set_has(set, i);
    return count;
}

size_t record_set_intersect(uint8_t *set, size_t len, plr_bytes other)
{
    if (other.len < len)
        len = other.len;
    for (size_t i = 0; i < len; i++)
        set[i] &= other.data[i];
    while (len && !set[len - 1])
        len--;
    return len;
}

bool cursor_ack_records(struct cursor *cursor, uint64_t entry, plr_bytes keep)
{
    while (keep.len && !keep.data[keep.len - 1])
        keep.len--;
    if (!keep.len)
        return cursor_ack_range(cursor, entry, entry + 1);
    if (cursor_is_acked(cursor, entry))
        return true;

    struct cursor_span *span = span_at(cursor, entry);
    if (span) {
        size_t len = record_set_intersect(span->wanted, span->wanted_len, keep);
        cursor->wanted_bytes -= span->wanted_len - len;
        span->wanted_len = len;
        return span->wanted_len || cursor_ack_range(cursor, entry, entry + 1);
    }

    struct cursor_span partial = {entry, entry + 1, (uint8_t *)plr_bytes_copy(keep), keep.len};
    size_t at = find(cursor, entry);
    if (partial.wanted && splice(cursor, at, at, partial))
        return true;
    free(partial.wanted);
    return false;
}

uint64_t cursor_next_unacked(const struct cursor *cursor, uint64_t entry)
{
    if (entry <= cursor->floor)
        return cursor->floor;
    const struct cursor_span *span = span_at(cursor, entry);
    return span && !span->wanted ? span->end : entry;
}

uint64_t cursor_nth_unacked(const struct cursor *cursor, uint64_t skipped)
{
    uint64_t entry = cursor->floor;
    for (size_t i = 0; i < cursor->count; i++) {
        const struct cursor_span *span = &cursor->spans[i];
        if (span->wanted)
            continue;
        if (skipped < span->first - entry)
            break;
        skipped -= span->first - entry;
        entry = span->end;
    }
    return skipped > UINT64_MAX - entry ? UINT64_MAX : entry + skipped;
}

uint64_t cursor_count_unacked(const struct cursor *cursor, uint64_t end)
{
    if (end <= cursor->floor)
        return 0;
    uint64_t acked = cursor->acked_above;
    for (size_t i = find(cursor, end); i < cursor->count; i++) {
        const struct cursor_span *span = &cursor->spans[i];
        if (!span->wanted)
            acked -= span->end - (span->first > end ? span->first : end);
    }
    return end - cursor->floor - acked;
}

plr_bytes cursor_wanted(const struct cursor *cursor, uint64_t entry)
{
    const struct cursor_span *span = span_at(cursor, entry);
    return span ? plr_bytes_at(span->wanted, span->wanted_len) : PLR_NULL_BYTES;
}

/* Varints: the floor and the number of spans; then for each its distance from the last, its
 * length, and a blob of the wanted records. */
void cursor_write(const struct cursor *cursor, plr_writer *out)
{
    plr_write_varint(out, cursor->floor);
    plr_write_varint(out, cursor->count);
    uint64_t last = cursor->floor;
    for (size_t i = 0; i < cursor->count; i++) {
        const struct cursor_span *span = &cursor->spans[i];
        plr_write_varint(out, span->first - last);
        plr_write_varint(out, span->end - span->first);
        plr_write_blob(out, plr_bytes_at(span->wanted, span->wanted_len));
        last = span->end;
    }
}

bool cursor_read(struct cursor *cursor, plr_reader *in)
{
    uint64_t last = cursor->floor = plr_read_varint(in);
    for (uint64_t count = plr_read_varint(in); count && !in->failed; count--) {
        uint64_t first = last + plr_read_varint(in);
        last = first + plr_read_varint(in);
        plr_bytes wanted = plr_read_blob(in);
        if (wanted.len ? !cursor_ack_records(cursor, first, wanted)
                       : !cursor_ack_range(cursor, first, last))
            return false;
    }
    return !in->failed;
}
