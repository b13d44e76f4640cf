#include <plerion/plain.h>

void plr_plain_write(plr_writer *out, const plr_record *record)
{
    plr_write_varint(out, (uint64_t)record->time);
    plr_write_blob(out, record->key);
    plr_write_blob(out, record->value);
    plr_write_blob(out, record->headers);
}

bool plr_plain_read(plr_reader *in, plr_record *record)
{
    if (!in->rest.len)
        return false;
    record->time = (int64_t)plr_read_varint(in);
    record->key = plr_read_blob(in);
    record->value = plr_read_blob(in);
    record->headers = plr_read_blob(in);
    return !in->failed;
}

void plr_header_write(plr_writer *headers, plr_bytes name, plr_bytes value)
{
    plr_write_blob(headers, name);
    plr_write_blob(headers, value);
}

bool plr_header_read(plr_reader *headers, plr_bytes *name, plr_bytes *value)
{
    if (!headers->rest.len)
        return false;
    *name = plr_read_blob(headers);
    *value = plr_read_blob(headers);
    return !headers->failed;
}
