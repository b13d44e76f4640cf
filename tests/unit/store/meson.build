store_rig_library = static_library(
  'rig',
  'rig.c',
  c_args: '-DVECTORS="@0@"'.format(meson.project_source_root() / 'tests' / 'vectors'),
  dependencies: [host_store, cmocka],
)
store_rig = declare_dependency(
  include_directories: '.',
  link_with: [store_rig_library, disk_faults],
  dependencies: [host_store, cmocka],
)

foreach name : ['contract', 'disk', 'model', 'recovery']
  test(
    'store-' + name,
    executable('test_' + name, 'test_@0@.c'.format(name), dependencies: store_rig),
    suite: 'threads',
    timeout: 180,
  )
endforeach
