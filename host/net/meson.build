net_needs = [host_base, dependency('libuv'), dependency('openssl', version: '>=3')]
host_net = declare_dependency(
  link_with: static_library(
    'net',
    'address.c',
    'budget.c',
    'conn.c',
    'dial.c',
    'input.c',
    'listener.c',
    'memory.c',
    'net.c',
    'output.c',
    'socket.c',
    'timer.c',
    'tls.c',
    dependencies: net_needs,
    pic: true,
  ),
  dependencies: net_needs,
)
