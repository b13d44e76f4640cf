token_commands = []
if token_key.found()
  token_commands = declare_dependency(
    sources: files('token.c'),
    compile_args: '-DPLERION_TOKENS',
    dependencies: token_key,
  )
endif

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
    dependencies: [host_server, token_commands],
    install: true,
  )
endif
