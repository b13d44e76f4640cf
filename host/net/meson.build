host_net = host_base
