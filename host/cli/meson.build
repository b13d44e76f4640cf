host_cli = host_base
