if get_option('replicator').require(pulsar_wire.found(), error_message: pulsar_wire_needs).allowed()
  bundled += {
    'replicator': {
      'sources': files(
        'approach.c',
        'creation.c',
        'forward.c',
        'handover.c',
        'ledgers.c',
        'link.c',
        'peer.c',
        'plan.c',
        'remote.c',
        'replicator.c',
        'report.c',
        'schemas.c',
      ),
      'dependencies': [pulsar_wire, jansson],
    },
  }
endif
