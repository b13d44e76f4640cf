store_needs = [host_base, jansson, dependency('sqlite3'), dependency('libisal')]
store_sources = files('memory.c')
host_store = declare_dependency(
  link_with: static_library('store', store_sources, dependencies: store_needs, pic: true),
  dependencies: store_needs,
)
