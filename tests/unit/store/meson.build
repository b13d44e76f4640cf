store_rig = declare_dependency(
  link_with: [static_library('rig', 'rig.c', dependencies: [host_store, cmocka]), disk_faults],
  dependencies: [host_store, cmocka],
)

foreach name : ['contract', 'disk', 'model', 'recovery']
  test(
    'store-' + name,
    executable(
      'test_' + name,
      'test_@0@.c'.format(name),
      c_args: '-DVECTORS="@0@"'.format(meson.project_source_root() / 'tests' / 'vectors'),
      dependencies: store_rig,
    ),
    suite: 'threads',
    timeout: 180,
  )
endforeach
