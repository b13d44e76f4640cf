host_server = host_base
