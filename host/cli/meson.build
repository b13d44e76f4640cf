if host_links
  plerion = executable(
    'plerion',
    'client.c',
    'commands.c',
    'consume.c',
    'main.c',
    'name.c',
    'options.c',
    'print.c',
    'produce.c',
    'remote.c',
    'serve.c',
    'verify.c',
    dependencies: host_server,
    install: true,
  )
endif
