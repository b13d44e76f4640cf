token_commands = []
if token_key.found()
  token_commands = declare_dependency(
    sources: files('token.c'),
    compile_args: '-DPLERION_TOKENS',
    dependencies: token_key,
  )
endif

# Each file of the plugin template becomes a string, for `plugin new`.
template = configuration_data()
foreach file : ['meson.build', 'plugin.c', 'test.c']
  text = import('fs').read('../../plugin-api/template' / file)
  template.set_quoted(
    'TEMPLATE_' + file.underscorify().to_upper(),
    text.replace('\\', '\\\\').replace('\n', '\\n'),
  )
endforeach
configure_file(output: 'template.h', configuration: template)

plerion = executable(
  'plerion',
  'client.c',
  'commands.c',
  'consume.c',
  'inspection.c',
  'main.c',
  'name.c',
  'options.c',
  'plugin_check.c',
  'plugin_new.c',
  'print.c',
  'produce.c',
  'remote.c',
  'serve.c',
  'verify.c',
  dependencies: [host_server, token_commands],
  install: true,
)
