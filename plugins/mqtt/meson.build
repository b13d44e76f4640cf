if get_option('mqtt').allowed()
  bundled += {
    'mqtt': {
      'sources': files(
        'changes.c',
        'client.c',
        'connect.c',
        'delivery.c',
        'feed.c',
        'handover.c',
        'listener.c',
        'message.c',
        'names.c',
        'outbox.c',
        'packets.c',
        'plugin.c',
        'publish.c',
        'rescue.c',
        'retained.c',
        'session.c',
        'stored.c',
        'subscribe.c',
        'subscription.c',
        'tree.c',
        'will.c',
        'wire.c',
      ),
      'dependencies': [common_headers],
    },
  }
endif
