server_needs = [host_names, host_systopics, host_store, host_broker, host_net, host_loader, host_admin]
host_server = declare_dependency(
  link_with: static_library(
    'server',
    'configure.c',
    'run.c',
    'server.c',
    'testkit.c',
    dependencies: server_needs,
    pic: true,
  ),
  dependencies: server_needs,
)
