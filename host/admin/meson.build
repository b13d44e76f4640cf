admin_needs = [host_broker, host_net, host_loader, jansson, dependency('libcrypto')]
host_admin = declare_dependency(
  link_with: static_library(
    'admin',
    'admin.c',
    'arguments.c',
    'catalog.c',
    'control.c',
    'host.c',
    'inflow.c',
    'json.c',
    'metrics.c',
    'outflow.c',
    'plugins.c',
    'rules.c',
    'stats.c',
    'subscriptions.c',
    'topics.c',
    dependencies: admin_needs,
    pic: true,
  ),
  dependencies: admin_needs,
)
