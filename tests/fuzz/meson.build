# `./dev fuzz` makes programs of these. Any other build only compiles them, so that they cannot rot.
fuzzing = '-fsanitize=fuzzer-no-link' in get_option('c_args')

relay = shared_module(
  'relay',
  'relay.c',
  c_args: '-fno-sanitize=all',
  include_directories: api_include,
  override_options: 'b_sanitize=none',
)

drivers = {}
foreach name, needs : {
  'names': [host_names],
  'state': [api],
  'recovery': [store_rig],
  'handler': [host_server],
}
  driver = static_library(
    name,
    name + '.c',
    c_args: '-DRELAY_FILE="@0@"'.format(relay.full_path()),
    dependencies: needs,
  )
  drivers += {name: declare_dependency(link_whole: driver, dependencies: needs)}
endforeach

if fuzzing
  targets = {}
  foreach name : ['names', 'state', 'recovery']
    targets += {name: drivers[name]}
  endforeach
  foreach plugin : plugins
    if import('fs').is_dir('seeds' / plugin.name())
      targets += {plugin.name(): declare_dependency(link_with: plugin, dependencies: drivers['handler'])}
    endif
  endforeach

  fuzzers = [relay]
  foreach name, needs : targets
    fuzzers += executable(
      name + '.fuzzer',
      link_args: '-fsanitize=fuzzer',
      dependencies: needs,
      export_dynamic: true,
    )
  endforeach
  alias_target('fuzzers', fuzzers)
endif
