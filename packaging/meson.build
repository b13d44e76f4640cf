datadir = get_option('datadir')

install_data('plerion.ini', install_dir: datadir / 'doc' / 'plerion')
install_data(
  'completion.bash',
  rename: 'plerion',
  install_dir: datadir / 'bash-completion' / 'completions',
)

configure_file(
  input: 'plerion.service.in',
  output: 'plerion.service',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: 'lib' / 'systemd' / 'system',
)

if meson.can_run_host_binaries()
  custom_target(
    input: 'plerion.1.in',
    output: 'plerion.1',
    command: [find_program('manual.py'), plerion, '@INPUT@', get_option('prefix') / datadir],
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man1',
  )
endif
