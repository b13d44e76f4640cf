systopics_needs = [host_names]
host_systopics = declare_dependency(
  link_with: static_library(
    'systopics',
    'draft.c',
    'index.c',
    'registry.c',
    'rule.c',
    'trie.c',
    dependencies: systopics_needs,
    pic: true,
  ),
  dependencies: systopics_needs,
)
