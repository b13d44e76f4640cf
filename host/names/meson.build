host_names = host_base
