project(
  'plerion',
  'c',
  version: '1.0.0',
  meson_version: '>=1.0',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
pkgconfig = import('pkgconfig')

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DPLERION_VERSION="@0@"'.format(meson.project_version()),
  '-fvisibility=hidden',
  '-Wshadow',
  '-Wformat=2',
  '-Wmissing-prototypes',
  '-Wstrict-prototypes',
  language: 'c',
)

plugin_dir = get_option('libdir') / 'plerion' / 'plugins'
default_plugins = ['pulsar', 'admin', 'mqtt', 'kafka', 'replicator']
jansson = dependency('jansson')
threads = dependency('threads')

subdir('plugin-api')

# Shared by the token authenticator and `plerion token`; libplerion has no part in it.
token_key = dependency('libjwt', required: get_option('auth-jwt'))
if token_key.found()
  token_key = declare_dependency(
    sources: files('plugins/common/token_key.c'),
    include_directories: 'plugins/common',
    dependencies: [token_key, dependency('libcrypto')],
  )
endif

subdir('host')
subdir('plugins')
subdir('examples')
subdir('packaging')

install_subdir('docs', install_dir: get_option('datadir') / 'doc' / 'plerion', strip_directory: true)

cmocka = dependency('cmocka', required: get_option('tests'))
if cmocka.found()
  subdir('tests')
endif
