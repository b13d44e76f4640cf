base_needs = [host_base, dependency('inih')]
host_base = declare_dependency(
  link_with: static_library('base', 'log.c', 'settings.c', dependencies: base_needs, pic: true),
  dependencies: base_needs,
)
