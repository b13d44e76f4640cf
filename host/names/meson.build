names_needs = [host_base]
host_names = declare_dependency(
  link_with: static_library('names', 'parse.c', 'part.c', dependencies: names_needs, pic: true),
  dependencies: names_needs,
)
