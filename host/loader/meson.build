bin_to_prefix = ''
foreach part : get_option('bindir').split('/')
  bin_to_prefix += '../'
endforeach

loader_needs = [host_broker, host_net, jansson, dependency('dl')]
loader_library = static_library(
  'loader',
  'activity.c',
  'descriptor.c',
  'generation.c',
  'handle.c',
  'image.c',
  'listeners.c',
  'loader.c',
  'locate.c',
  'orders.c',
  'report.c',
  'service_access.c',
  'service_admin.c',
  'service_conns.c',
  'service_consumers.c',
  'service_entries.c',
  'service_keyed.c',
  'service_producers.c',
  'service_settings.c',
  'service_system_topics.c',
  'service_tasks.c',
  'service_topics.c',
  'sized.c',
  'startup.c',
  'transaction.c',
  'trial.c',
  c_args: [
    '-DPLERION_DEFAULT_PLUGINS="@0@"'.format(','.join(default_plugins)),
    '-DPLERION_BIN_TO_LIB="@0@"'.format(bin_to_prefix / get_option('libdir')),
    '-DPLERION_LIB_DIR="@0@"'.format(get_option('prefix') / get_option('libdir')),
  ],
  dependencies: loader_needs,
  pic: true,
)
host_loader = declare_dependency(link_with: loader_library, dependencies: loader_needs)

plerion_trial = executable(
  'plerion-trial',
  'trial_main.c',
  objects: loader_library.extract_objects('descriptor.c', 'sized.c'),
  include_directories: host_include,
  dependencies: [api, dependency('dl')],
  install: true,
  install_dir: get_option('libdir') / 'plerion',
)
install_emptydir(plugin_dir)
