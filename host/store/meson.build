store_needs = [host_base, jansson, dependency('sqlite3'), dependency('libisal')]
store_sources = files(
  'db.c',
  'disk.c',
  'folder.c',
  'index.c',
  'keeper.c',
  'log.c',
  'memory.c',
  'reader.c',
  'reclaim.c',
  'record.c',
  'replay.c',
  'scan.c',
  'tail.c',
  'verify.c',
  'writer.c',
)
host_store = declare_dependency(
  link_with: static_library('store', store_sources, dependencies: store_needs, pic: true),
  dependencies: store_needs,
)
