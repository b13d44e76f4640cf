if get_option('kafka').require(codecs.found(), error_message: codecs_needs).allowed()
  bundled += {
    'kafka': {
      'sources': files(
        'apis.c',
        'batch.c',
        'client.c',
        'commits.c',
        'configs.c',
        'errands.c',
        'fetch.c',
        'group.c',
        'group_access.c',
        'group_admin.c',
        'handler.c',
        'kafka.c',
        'list_offsets.c',
        'member.c',
        'membership.c',
        'metadata.c',
        'offsets.c',
        'produce.c',
        'roster.c',
        'sasl.c',
        'sequences.c',
        'topic_admin.c',
        'topics.c',
        'watches.c',
        'wire.c',
      ),
      'dependencies': [codecs, jansson],
    },
  }
endif
