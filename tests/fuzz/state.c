/* The helper library's readers: what they accept is written and read again unchanged. */
#include "fuzz.h"

struct sample {
    uint64_t number;
    uint8_t flag;
    char *text;
    plr_writer buffer;
};

static const plr_field sample_fields[] = {
    PLR_FIELD(1, struct sample, number),
    PLR_FIELD(2, struct sample, flag),
    PLR_FIELD_TEXT(3, struct sample, text),
    PLR_FIELD_BUFFER(4, struct sample, buffer),
    PLR_FIELDS_END,
};

typedef void copier(plr_bytes bytes, plr_writer *out);

static void copy_structs(plr_bytes bytes, plr_writer *out)
{
    plr_reader in = plr_reader_of(bytes);
    for (plr_status status = PLR_OK; status == PLR_OK && in.rest.len;) {
        struct sample sample = {0};
        status = plr_struct_restore(&in, sample_fields, &sample, NULL);
        if (status == PLR_OK)
            plr_struct_save(out, sample_fields, &sample);
        plr_struct_release(sample_fields, &sample);
    }
}

static void copy_records(plr_bytes bytes, plr_writer *out)
{
    plr_reader in = plr_reader_of(bytes);
    for (plr_record record; plr_plain_read(&in, &record);)
        plr_plain_write(out, &record);
}

static void copy_headers(plr_bytes bytes, plr_writer *out)
{
    plr_reader in = plr_reader_of(bytes);
    for (plr_bytes name, value; plr_header_read(&in, &name, &value);)
        plr_header_write(out, name, value);
}

static void check(copier *copy, plr_bytes bytes)
{
    plr_writer once = {0}, twice = {0};
    copy(bytes, &once);
    copy(plr_writer_bytes(&once), &twice);
    assert(plr_bytes_equal(plr_writer_bytes(&once), plr_writer_bytes(&twice)));
    plr_writer_free(&once);
    plr_writer_free(&twice);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check(copy_structs, plr_bytes_at(data, size));
    check(copy_records, plr_bytes_at(data, size));
    check(copy_headers, plr_bytes_at(data, size));
    return 0;
}
