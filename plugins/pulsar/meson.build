pcre2 = dependency('libpcre2-8', required: false)
if get_option('pulsar').require(
  pulsar_wire.found() and pcre2.found(),
  error_message: pulsar_wire_needs + ', and PCRE2',
).allowed()
  bundled += {
    'pulsar': {
      'sources': files(
        'avro.c',
        'client.c',
        'compatibility.c',
        'consumer.c',
        'dedup.c',
        'definition.c',
        'delivery.c',
        'details.c',
        'handover.c',
        'lookup.c',
        'operations.c',
        'positions.c',
        'producer.c',
        'pulsar.c',
        'replies.c',
        'schema_commands.c',
        'schemas.c',
        'send.c',
        'topic_lists.c',
      ),
      'dependencies': [pulsar_wire, jansson, pcre2],
    },
  }
endif
