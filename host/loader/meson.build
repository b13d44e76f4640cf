host_loader = host_base
