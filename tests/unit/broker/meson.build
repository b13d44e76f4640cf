foreach name : ['cursor', 'dispatch', 'rule_stage', 'topics', 'upkeep']
  test(
    'broker_' + name,
    executable(
      'test_broker_' + name,
      'test_@0@.c'.format(name),
      'rig.c',
      include_directories: '..',
      dependencies: [cmocka, host_broker],
    ),
    suite: 'unit',
    timeout: 120,
  )
endforeach
